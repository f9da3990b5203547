"""Find a local model's files, and say which version of the model they are."""

import warnings
from pathlib import Path

from caseeval.errors import InputError
from caseeval.workspace import digest

WANTED_FILES = ["*.json", "*.safetensors", "*.txt", "*.jinja", "*.model", "*.tiktoken"]
TEMPLATE_FILES = ("tokenizer_config.json", "chat_template.jinja")


def find_folder(model: str, offline: bool) -> Path:
    """The model's folder. A model that is already downloaded stays at that revision."""
    if Path(model).is_dir():
        return Path(model)
    warnings.filterwarnings("ignore", "IProgress not found")  # its text bars work without widgets
    from huggingface_hub import snapshot_download

    cause = "the download is incomplete"
    for local_only in [True] if offline else [True, False]:
        try:
            snapshot = snapshot_download(
                model,
                allow_patterns=WANTED_FILES,
                ignore_patterns="*/*",
                local_files_only=local_only,
            )
        except Exception as error:  # The hub's errors share no base class.
            cause = type(error).__name__
            continue
        if _is_complete(Path(snapshot)):
            return Path(snapshot)
    remedy = "Check its name and the network."
    if offline:
        remedy = "Run once without --offline to download it."
    raise InputError(
        f'"{model}" is neither a folder nor an available Hugging Face model ({cause}). {remedy}'
    )


def revision(folder: Path) -> str:
    """A download's commit. A user's own folder is known by its files' names, sizes and times."""
    if folder.parent.name == "snapshots":
        return folder.name
    stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in _files(folder)]
    return digest(stamps)


def template_digest(folder: Path) -> str:
    """A digest of the files that can hold the chat template."""
    templates = [file for file in _files(folder) if file.name in TEMPLATE_FILES]
    return digest([file.read_text("utf-8") for file in templates])


def _is_complete(folder: Path) -> bool:
    return any(folder.glob("*.safetensors")) and any(folder.glob("tokenizer*"))


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_file())
