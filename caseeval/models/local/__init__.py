"""A model that runs in this process: which engine, which files, and in what precision.

A request goes to its `worker` thread, which gathers a batch. There `prompts` turns it into tokens,
and it becomes a task of `decoding`. The `schedule` runs the tasks together in the `tree`, on one of
two small engines, if `packing` finds that the model allows it.
"""

import json
import platform
import re
import sys
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

from caseeval.errors import InputError, require
from caseeval.models.local import files
from caseeval.models.local.files import Files, Source
from caseeval.models.local.prompts import DATE
from caseeval.models.local.tree import Engine
from caseeval.models.local.worker import Owner
from caseeval.models.messages import Json, Reply, Request
from caseeval.models.model import ABILITIES, Model, joining
from caseeval.models.settings import accepted_by
from caseeval.progress import working

APPLE_SILICON = sys.platform == "darwin" and platform.machine() == "arm64"
APPLE_DEFAULT = "mlx-community/Qwen3-4B-Instruct-2507-4bit"
CPU_DEFAULT = "ibm-granite/granite-4.0-350m"  # docs/benchmarks.md measures this choice
SCORER_VERSION = 1  # raise this when a change alters replies, so that stored ones are not reused
READER_VERSION = 2  # the same, for a change in how tool calls are read
PROMPTER_VERSION = "prompts 2"  # and in how several system messages, or no template, are written
STEP = re.compile(r"(?:.*(?:checkpoint|ckpt|step|iter|epoch|model)s?[-_]?)?(\d+)(?:_adapters\..*)?")
LIBRARIES = {"mlx": ("mlx_lm", "mlx"), "torch": ("transformers", "torch", "numba")}


class LocalModel(Model):
    """`provider` is mlx, torch, or local for whichever of them suits this machine.

    `model` is a folder, or a Hugging Face name with or without @REVISION. Empty, it is the default.
    """

    accepts = accepted_by("local")
    is_users = False
    local = True
    can_score = True
    can_prefill = True
    can_complete = True
    greedy_by_default = True
    works_offline = True
    # Arms share many of their requests, and a decoding step costs much the same for 1 as for 16.
    parallel = 128

    def __init__(
        self,
        provider: str,
        model: str = "",
        precision: str | None = None,
        adapter: str | Path | None = None,
    ) -> None:
        self.provider = provider
        usual_engine = "mlx" if APPLE_SILICON else "torch"
        self.engine_name = usual_engine if provider == "local" else provider
        self.is_default = not (model or adapter)
        named, self.asked_revision = files.source_of(model)
        default = APPLE_DEFAULT if APPLE_SILICON and self.engine_name == "mlx" else CPU_DEFAULT
        self.model = named or default
        self.adapter = str(adapter) if adapter else None
        added = f"+{files.public_name(self.adapter)}" if self.adapter else ""
        self.name = f"{provider}:{self._at_revision(files.public_name(self.model))}{added}"
        self.asked_precision = precision
        self._files: Files | None = None
        self._owner = Owner(self.name, self._load_engine)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, as for a Dask worker, starts a thread and loads the weights for itself."""
        model = self._at_revision(self.model)
        arguments = (self.provider, model, self.asked_precision, self.adapter)
        kept = ("name", "is_default", "factors", *ABILITIES)
        return LocalModel, arguments, {key: own for key, own in vars(self).items() if key in kept}

    def prepare(self, offline: bool) -> None:
        for library in LIBRARIES[self.engine_name]:
            require(library, self.engine_name)
        if self._files is None:
            self._files = files.find(Source(self.model, self.asked_revision), self.adapter, offline)
        if self._files.adapter and self.engine_name == "torch":
            require("peft", "tasks")

    @cached_property
    def can_call_tools(self) -> bool:  # type: ignore[override]  # it can be set too
        """Whether its chat template takes tools. This loads no weights."""
        return files.template_takes_tools(self.files.tokenizer)

    @cached_property
    def has_template(self) -> bool:
        return bool(files.chat_template(self.files.tokenizer))

    @property
    def files(self) -> Files:
        if self._files is None:
            self.prepare(offline=False)
        assert self._files
        return self._files

    @property
    def folder(self) -> Path:
        return self.files.weights

    @property
    def precision(self) -> str:
        """Float32 on a CPU, where half precision is slow; as stored on a GPU."""
        if self.asked_precision:
            return self.asked_precision
        return "auto" if _has_gpu(self.engine_name) else "float32"

    def identity(self) -> Json:
        weights, tokenizer, adapter = self.files
        *within, name = files.public_name(self.model).split("/")
        is_a_folder = bool(files.on_disk(self.model))
        tells_date = "strftime_now" in files.chat_template(tokenizer)
        more = {
            "within": "/".join(within) if is_a_folder else None,
            "adapter": adapter and files.revision(adapter),
            "adapter_name": self.adapter and files.public_name(self.adapter),
            "date": f"{DATE:%Y-%m-%d}" if tells_date else None,
        }
        return {
            "provider": self.engine_name,
            "model": name if is_a_folder else self.model,
            "revision": files.revision(weights),
            "precision": self.precision,
            "template": files.template_digest(tokenizer),
            "scorer": SCORER_VERSION,
            **{key: value for key, value in more.items() if value},
        }

    def cannot_serve(self, request: Request) -> str | None:
        is_beyond = request.text is None and not self.has_template
        return "it has no chat template. Leave out chat." if is_beyond else None

    def key_parts(self, request: Request) -> list[Any]:
        """These requests were once read or prompted in another way."""
        has_systems = len(request.instructions) > 1
        is_reworded = not request.raw and (has_systems or not self.has_template)
        reader = [READER_VERSION] if request.tools and not request.options else []
        return [*reader, *([PROMPTER_VERSION] if is_reworded else [])]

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

    @working("Loading the model")
    def _load_engine(self) -> Engine:
        try:
            if self.engine_name == "mlx":
                from caseeval.models.local.mlx_engine import MlxEngine

                return MlxEngine(self.files, self.precision)
            from caseeval.models.local.torch_engine import TorchEngine

            return TorchEngine(self.files, self.precision)
        except Exception as error:  # A library's errors share no base class.
            is_memory = isinstance(error, MemoryError) or "memory" in str(error).lower()
            remedy = (
                " Use a smaller or a quantized model, or free some memory." if is_memory else ""
            )
            if isinstance(error, ImportError):
                remedy = " Install that library beside caseeval, or use the unquantized model."
            said = str(error).strip().rstrip(".")
            raise InputError(f"Cannot load {self.name}: {said}.{remedy}") from error


def checkpoints(folder: str | Path, provider: str = "local", **settings: Any) -> list[Model]:
    """The models that a training run saved, in order, each with the factor `step`.

    None is loaded yet, and a run loads them one at a time. They may be whole models or adapters.
    Where the folder holds several runs, each model also has the factor `run`.

    Args:
        folder: It holds folders such as checkpoint-500, or mlx-lm's numbered adapters.
        provider: "torch" or "mlx", in place of the one that suits this machine.
        **settings: As for `load_model`.

    >>> [model.factors for model in ce.checkpoints("training")]
    [{'step': 500}]
    """
    if not (root := files.on_disk(str(folder))):
        raise InputError(f'"{folder}" is no folder. Give the one that the trainer wrote to.')
    found = {own.parent for name in ("config.json", files.ADAPTER) for own in root.rglob(name)}
    found |= set(root.rglob("[0-9]*_adapters.safetensors"))
    places: dict[tuple[Path, int], Path] = {}
    # A copy called `final` gives way to the checkpoint of its step.
    for path in sorted(found - {root}, key=lambda own: (not STEP.fullmatch(own.name), own)):
        if place := _place_of(path, root):
            places.setdefault(place, path)
    numbered = sorted((*place, path) for place, path in places.items())
    if not numbered:
        raise InputError(f'"{folder}" holds no saved model with a step, as checkpoint-500 has.')
    models: list[Model] = []
    for run, step, path in numbered:
        model = LocalModel(provider, str(path), **settings)
        model.name = f"{provider}:{path.relative_to(root.parent).as_posix()}"
        model.factors = {"step": step}
        if len({own for own, _, _ in numbered}) > 1:
            model.factors["run"] = run.relative_to(root.parent).as_posix()
        models.append(model)
    return models


def _place_of(path: Path, root: Path) -> tuple[Path, int] | None:
    """Its training run, and its step: as the trainer recorded it, or else as a name has it."""
    state = path / "trainer_state.json"
    if state.is_file() and not any(path.glob("checkpoint-*")):
        return path.parent, json.loads(state.read_text("utf-8"))["global_step"]
    for own in takewhile(root.__ne__, (path, *path.parents)):
        found = STEP.fullmatch(own.name)
        if found and not (own.name.isdigit() and "seed" in own.parent.name.lower()):
            return own.parent, int(found[1])
    return None


def _has_gpu(engine_name: str) -> bool:
    if engine_name == "mlx":
        return APPLE_SILICON
    import torch

    return torch.cuda.is_available()
