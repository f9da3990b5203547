"""Where a local model's files are, and what they say without being loaded."""

import json
import re
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from caseeval import workspace
from caseeval.errors import InputError
from caseeval.models.messages import Json
from caseeval.workspace import digest

WANTED_FILES = ["*.json", "*.safetensors", "*.txt", "*.jinja", "*.model", "*.tiktoken"]
TEMPLATE_FILES = ("tokenizer_config.json", "chat_template.jinja")
SHORT_COMMIT = re.compile("[0-9a-f]{7,39}")
ADAPTER = "adapter_config.json"
# What trainers call the folders of any run.
GENERIC = re.compile(
    r"(checkpoint|ckpt|(global_)?step|epoch|iter)s?[-_]?\d*|\d+(_adapters)?"
    r"|(final|best|last|latest|merged|lora|adapters?|model|hf)([-_](model|checkpoint|adapter))?"
)


class Files(NamedTuple):
    weights: Path
    tokenizer: Path
    adapter: Path | None = None  # a folder; or one of mlx-lm's numbered files in such

    @property
    def repetition_penalty(self) -> float:
        path = self.weights / "generation_config.json"
        settings = json.loads(path.read_text("utf-8")) if path.is_file() else {}
        return settings.get("repetition_penalty") or 1.0


def find(model: "Source", adapter: str | None, offline: bool) -> Files:
    """A folder that holds an adapter stands for its base model with that adapter."""
    weights = find_folder(model, offline)
    own = [find_folder(source_of(adapter), offline)] if adapter else []
    adapters = [
        path for path in (weights, *own) if _adapter_folder(path).joinpath(ADAPTER).exists()
    ]
    if own and own[0] not in adapters:
        raise InputError(f'"{adapter}" has no {ADAPTER}, so it is no adapter.')
    if len(set(adapters)) > 1:
        raise InputError(f'"{model.model}" has an adapter already. Give its base model instead.')
    if adapters and not has_weights(weights):
        settings = adapter_settings(weights)
        if not (base := settings.get("base_model_name_or_path") or settings.get("model")):
            raise InputError(
                f'"{model.model}" names no base model. Use load_model(base, adapter=).'
            )
        weights = find_folder(Source(base, settings.get("revision")), offline)
    # A trainer may save the tokenizer only once, above its checkpoints.
    runs = [own.resolve().parent for own in adapters if GENERIC.fullmatch(own.name.lower())]
    places = [*map(_adapter_folder, adapters), *runs, weights, weights.resolve().parent]
    tokenizer = next((own for own in places if any(own.glob("tokenizer*"))), None)
    if tokenizer is None:
        raise InputError(
            f'"{model.model}" has no tokenizer. Copy its base model\'s tokenizer files into it.'
        )
    return Files(weights, tokenizer, *adapters[:1])


def adapter_settings(adapter: Path) -> Json:
    return json.loads((_adapter_folder(adapter) / ADAPTER).read_text("utf-8"))


def _adapter_folder(adapter: Path) -> Path:
    return adapter.parent if adapter.is_file() else adapter


def has_weights(folder: Path) -> bool:
    return (folder / "config.json").exists() and any(
        not file.name.startswith("adapter")
        for kind in ("*.safetensors", "pytorch_model*.bin")
        for file in folder.glob(kind)
    )


def on_disk(name: str) -> Path | None:
    path = workspace.located(name) if name else None
    return path.resolve() if path and (path.is_dir() or path.suffix == ".safetensors") else None


def public_name(name: str) -> str:
    """A folder's whole path would give away the user's machine in a shared run."""
    if not (path := on_disk(name)):
        return name
    parts = [path.stem if path.is_file() else path.name]
    for parent in path.parents:
        if not GENERIC.fullmatch(parts[0].lower()) or parent == Path.home():
            break
        parts.insert(0, parent.name)
    return "/".join(parts)


def revision(folder: Path) -> str:
    """A download's commit. A user's own folder is known by its files' names, sizes and times."""
    if folder.parent.name == "snapshots":
        return folder.name
    stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in _files(folder)]
    return digest(stamps)


class Source(NamedTuple):
    """What NAME@REVISION asks for."""

    model: str
    revision: str | None  # a commit, a tag or a branch


def source_of(name: str) -> Source:
    if "@" not in name or on_disk(name):
        return Source(name, None)
    model, _, asked = name.rpartition("@")
    if not asked.strip():
        raise InputError(f'"{name}" names no revision. Write a commit, tag or branch after the @.')
    if model and Path(model).is_dir():
        raise InputError(f'"{model}" is a folder, which has no revisions. Leave out "@{asked}".')
    return Source(model, asked)


def find_folder(source: Source, offline: bool) -> Path:
    """The model's folder. A model that is already downloaded stays at that revision."""
    if path := on_disk(source.model):
        return path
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
    if cause == "GatedRepoError":
        remedy = "It is gated: accept its licence on its page, and run `hf auth login`."
    elif offline:
        remedy = "Run once without --offline to download it."
    return InputError(f"{problem} ({cause}). {remedy}")


def template_digest(folder: Path) -> str:
    """A digest of the files that can hold the chat template."""
    templates = [file for file in _files(folder) if file.name in TEMPLATE_FILES]
    return digest([file.read_text("utf-8") for file in templates])


def template_takes_tools(folder: Path) -> bool:
    """Whether the chat template reads the variable `tools`. The word in its prose is not that."""
    from jinja2 import Environment, TemplateError

    try:
        tokens = list(Environment().lex(chat_template(folder)))
    except (TemplateError, ValueError) as error:
        raise InputError(f"Cannot read the chat template in {folder}: {error}") from error
    return any(
        (kind, value) == ("name", "tools") and before != "."
        for (_, _, before), (_, kind, value) in pairwise(tokens)
    )


def chat_template(folder: Path) -> str:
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
    has_the_rest = any(folder.glob("tokenizer*")) or (folder / ADAPTER).exists()
    return any(folder.glob("*.safetensors")) and has_the_rest


def _files(folder: Path) -> list[Path]:
    return (
        [folder] if folder.is_file() else sorted(own for own in folder.iterdir() if own.is_file())
    )
