"""A model that runs in this process: which engine, which files, and in what precision."""

import json
import platform
import re
import sys
import warnings
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from caseeval.errors import InputError, require
from caseeval.models.local.tree import Engine
from caseeval.models.local.worker import Owner
from caseeval.models.messages import Json, Reply, Request
from caseeval.models.model import ABILITIES, Model, joining
from caseeval.models.settings import accepted_by
from caseeval.workspace import digest

APPLE_SILICON = sys.platform == "darwin" and platform.machine() == "arm64"
APPLE_DEFAULT = "mlx-community/Qwen3-4B-Instruct-2507-4bit"
CPU_DEFAULT = "ibm-granite/granite-4.0-350m"  # docs/benchmarks.md measures this choice
SCORER_VERSION = 1  # raise this when a change alters replies, so that stored ones are not reused
READER_VERSION = 2  # the same, for a change in how tool calls are read
LIBRARIES = {"mlx": ("mlx_lm", "mlx"), "torch": ("transformers", "torch")}


WANTED_FILES = ["*.json", "*.safetensors", "*.txt", "*.jinja", "*.model", "*.tiktoken"]
TEMPLATE_FILES = ("tokenizer_config.json", "chat_template.jinja")
SHORT_COMMIT = re.compile("[0-9a-f]{7,39}")


class LocalModel(Model):
    """`provider` is mlx, torch, or local for whichever of them suits this machine.

    `model` is a folder, or a Hugging Face name with or without @REVISION. Empty, it is the default.
    """

    accepts = accepted_by("local")
    is_users = False
    local = True
    can_score = True
    can_prefill = True
    greedy_by_default = True
    works_offline = True
    # Arms share many of their requests, and a decoding step costs much the same for 1 as for 16.
    parallel = 128

    def __init__(self, provider: str, model: str = "", precision: str | None = None) -> None:
        self.provider = provider
        self.engine_name = _engine_name(provider)
        self.is_default = not model
        named, self.asked_revision = source_of(model)
        self.model = named or _default_model(self.engine_name)
        # A folder's path would give away the user's machine in a shared run.
        self.public_name = Path(self.model).name if Path(self.model).is_dir() else self.model
        self.name = f"{provider}:{self._at_revision(self.public_name)}"
        self.asked_precision = precision
        self._folder: Path | None = None
        self._owner = Owner(self.name, self._load_engine)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, as for a Dask worker, starts a thread and loads the weights for itself."""
        arguments = (self.provider, self._at_revision(self.model), self.asked_precision)
        kept = ("name", "is_default", *ABILITIES)
        return LocalModel, arguments, {key: own for key, own in vars(self).items() if key in kept}

    def prepare(self, offline: bool) -> None:
        for library in LIBRARIES[self.engine_name]:
            require(library, self.engine_name)
        if self._folder is None:
            source = Source(self.model, self.asked_revision)
            self._folder = find_folder(source, offline)

    @cached_property
    def can_call_tools(self) -> bool:  # type: ignore[override]  # it can be set too
        """Whether its chat template takes tools. This loads no weights."""
        return template_takes_tools(self.folder)

    @property
    def folder(self) -> Path:
        self.prepare(offline=False)
        assert self._folder
        return self._folder

    @property
    def precision(self) -> str:
        """Float32 on a CPU, where half precision is slow; as stored on a GPU."""
        if self.asked_precision:
            return self.asked_precision
        return "auto" if _has_gpu(self.engine_name) else "float32"

    def identity(self) -> Json:
        folder = self.folder
        return {
            "provider": self.engine_name,
            "model": self.public_name,
            "revision": revision(folder),
            "precision": self.precision,
            "template": template_digest(folder),
            "scorer": SCORER_VERSION,
        }

    def key_parts(self, request: Request) -> list[Any]:
        return [READER_VERSION] if request.tools and not request.options else []

    @joining
    def complete(self, request: Request) -> Reply:
        [reply] = self.complete_all([request])
        return reply

    def complete_all(self, requests: list[Request]) -> list[Reply]:
        if any(request.tools for request in requests) and not self.can_call_tools:
            raise InputError(
                f"The chat template of {self.name} takes no tools. Score the tools as options, "
                f"or use a model whose template does, such as local:{CPU_DEFAULT}."
            )
        return self._owner.ask(requests)

    def cancel(self) -> None:
        self._owner.cancel()

    def close(self) -> None:
        self._owner.unload()

    def _at_revision(self, name: str) -> str:
        return f"{name}@{self.asked_revision}" if self.asked_revision else name

    def _load_engine(self) -> Engine:
        try:
            if self.engine_name == "mlx":
                from caseeval.models.local.mlx_engine import MlxEngine

                return MlxEngine(self.folder, self.precision)
            from caseeval.models.local.torch_engine import TorchEngine

            return TorchEngine(self.folder, self.precision)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot load {self.name}: {error}") from error


def _engine_name(provider: str) -> str:
    if provider != "local":
        return provider
    return "mlx" if APPLE_SILICON else "torch"


def _default_model(engine_name: str) -> str:
    return APPLE_DEFAULT if APPLE_SILICON and engine_name == "mlx" else CPU_DEFAULT


def _has_gpu(engine_name: str) -> bool:
    if engine_name == "mlx":
        return APPLE_SILICON
    import torch

    return torch.cuda.is_available()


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
