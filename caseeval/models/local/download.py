"""Find a local model's files, and say which version of the model they are."""

import json
import re
import warnings
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from caseeval.errors import InputError
from caseeval.workspace import digest

WANTED_FILES = ["*.json", "*.safetensors", "*.txt", "*.jinja", "*.model", "*.tiktoken"]
TEMPLATE_FILES = ("tokenizer_config.json", "chat_template.jinja")
SHORT_COMMIT = re.compile("[0-9a-f]{7,39}")


class Source(NamedTuple):
    """What NAME@REVISION asks for."""

    model: str
    revision: str | None  # a commit, a tag or a branch


def source_of(name: str) -> Source:
    if "@" not in name or Path(name).is_dir():
        return Source(name, None)
    model, _, asked = name.rpartition("@")
    if not asked.strip():
        raise InputError(f'"{name}" names no revision. Write a commit, tag or branch after the @.')
    if model and Path(model).is_dir():
        raise InputError(f'"{model}" is a folder, which has no revisions. Leave out "@{asked}".')
    return Source(model, asked)


def find_folder(source: Source, offline: bool) -> Path:
    """The model's folder. A model that is already downloaded stays at that revision."""
    if Path(source.model).is_dir():
        return Path(source.model)
    warnings.filterwarnings("ignore", "IProgress not found")  # its text bars work without widgets
    from huggingface_hub import snapshot_download

    cause = "the download is incomplete"
    for local_only in [True] if offline else [True, False]:
        try:
            snapshot = snapshot_download(
                source.model,
                revision=_in_full(source),
                allow_patterns=WANTED_FILES,
                ignore_patterns="*/*",
                local_files_only=local_only,
            )
        except Exception as error:  # The hub's errors share no base class.
            cause = type(error).__name__
            continue
        if _is_complete(Path(snapshot)):
            return Path(snapshot)
    raise _not_found(source, cause, offline)


def _in_full(source: Source) -> str | None:
    """The downloaded commit that a shortened one stands for, as a methods paragraph gives it."""
    if not source.revision or not SHORT_COMMIT.fullmatch(source.revision):
        return source.revision
    from huggingface_hub.constants import HF_HUB_CACHE

    snapshots = Path(HF_HUB_CACHE, "models--" + source.model.replace("/", "--"), "snapshots")
    commits = [folder.name for folder in snapshots.glob(f"{source.revision}*")]
    return commits[0] if len(commits) == 1 else source.revision


def _not_found(source: Source, cause: str, offline: bool) -> InputError:
    if source.revision:
        problem = f'Revision "{source.revision}" of "{source.model}" is not available'
        remedy = "Check the name, the network, and that the model has that commit, tag or branch."
    else:
        problem = f'"{source.model}" is neither a folder nor an available Hugging Face model'
        remedy = "Check its name and the network."
    if offline:
        remedy = "Run once without --offline to download it."
    return InputError(f"{problem} ({cause}). {remedy}")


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


def template_takes_tools(folder: Path) -> bool:
    """Whether the chat template reads the variable `tools`. The word in its prose is not that."""
    from jinja2 import Environment, TemplateError

    try:
        tokens = list(Environment().lex(_tool_template(folder)))
    except (TemplateError, ValueError) as error:
        raise InputError(f"Cannot read the chat template in {folder}: {error}") from error
    return any(
        (kind, value) == ("name", "tools") and before != "."
        for (_, _, before), (_, kind, value) in pairwise(tokens)
    )


def _tool_template(folder: Path) -> str:
    """The template that transformers applies to a request with tools."""
    for name in ("additional_chat_templates/tool_use.jinja", "chat_template.jinja"):
        if (folder / name).is_file():
            return (folder / name).read_text("utf-8")
    config = folder / "tokenizer_config.json"
    settings = json.loads(config.read_text("utf-8")) if config.is_file() else {}
    template = settings.get("chat_template") or ""
    if isinstance(template, str):
        return template
    named = {entry["name"]: entry["template"] for entry in template}
    return named.get("tool_use", named.get("default", ""))


def _is_complete(folder: Path) -> bool:
    return any(folder.glob("*.safetensors")) and any(folder.glob("tokenizer*"))


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_file())
