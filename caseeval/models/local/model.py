"""A local model. One owner thread takes whatever requests are waiting as a batch."""

import gc
import threading
import time
import warnings
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from caseeval.errors import InputError, require
from caseeval.models import APPLE_SILICON, portable
from caseeval.models.local import generation, scoring
from caseeval.models.local.prompts import Prompter
from caseeval.models.local.tree import Engine, Tree
from caseeval.models.types import MAX_TOKENS, CallError, Json, Model, Reply, Request, Skipped, Usage
from caseeval.workspace import digest

APPLE_DEFAULT = "mlx-community/Qwen3-4B-Instruct-2507-4bit"
CPU_DEFAULT = "HuggingFaceTB/SmolLM2-135M-Instruct"  # docs/benchmarks.md has the measurement behind this choice
SCORER_VERSION = 1  # raise this when a change alters replies, so that stored ones are not reused
FILES = ["*.json", "*.safetensors", "*.txt", "*.jinja", "*.model", "*.tiktoken"]
Job = tuple[Request, Future[Reply]]


class LocalModel(Model):
    local = can_score = works_offline = True
    parallel = 128  # arms share many of their requests, and a decoding step costs much the same for 1 as for 16

    def __init__(self, provider: str, model: str = "", precision: str | None = None) -> None:
        self.provider, self.asked_precision = provider, precision
        self.engine_name = provider if provider != "local" else "mlx" if APPLE_SILICON else "torch"
        self.model = model or (
            APPLE_DEFAULT if APPLE_SILICON and self.engine_name == "mlx" else CPU_DEFAULT
        )
        self.public_name = Path(self.model).name if Path(self.model).is_dir() else self.model
        self.name = f"{provider}:{self.public_name}"
        self._folder: Path | None = None
        self._tree: Tree | None = None
        self._waiting: SimpleQueue[list[Job]] = SimpleQueue()
        self._owner = ThreadPoolExecutor(1, "caseeval-model")
        self._cancelled = threading.Event()

    def __reduce__(self) -> tuple[Any, ...]:
        return LocalModel, (self.provider, self.model, self.asked_precision), {"name": self.name}

    def prepare(self, offline: bool) -> None:
        require("mlx_lm" if self.engine_name == "mlx" else "transformers", self.engine_name)
        require(self.engine_name, self.engine_name)
        self._folder = self._folder or _find(self.model, offline)

    @property
    def folder(self) -> Path:
        self.prepare(offline=False)
        assert self._folder
        return self._folder

    @property
    def precision(self) -> str:
        """Float32 on a CPU, where half precision is slow; as stored on a GPU."""
        if self.asked_precision or self.engine_name == "mlx":
            return self.asked_precision or ("auto" if APPLE_SILICON else "float32")
        import torch

        return "auto" if torch.cuda.is_available() else "float32"

    def identity(self) -> Json:
        files = sorted(path for path in self.folder.iterdir() if path.is_file())
        stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
        templates = [
            p.read_text("utf-8")
            for p in files
            if p.name in ("tokenizer_config.json", "chat_template.jinja")
        ]
        return {
            "provider": self.engine_name,
            "model": self.public_name,
            "revision": self.folder.name
            if self.folder.parent.name == "snapshots"
            else digest(stamps),
            "precision": self.precision,
            "template": digest(templates),
            "scorer": SCORER_VERSION,
        }

    def complete(self, request: Request) -> Reply:
        return self.complete_all([request])[0]

    def complete_all(self, requests: list[Request]) -> list[Reply]:
        if any(request.tools for request in requests):
            raise InputError(
                "Local models have no native tool calls. Score the tools as options, or use a server."
            )
        jobs: list[Job] = [(request, Future()) for request in requests]
        self._waiting.put(jobs)
        self._owner.submit(self._serve)
        try:
            return [future.result() for _, future in jobs]
        except KeyboardInterrupt:
            self.cancel()
            raise

    def cancel(self) -> None:
        self._cancelled.set()
        self._owner.submit(self._serve)
        self._owner.submit(self._cancelled.clear)

    def close(self) -> None:
        self._owner.submit(setattr, self, "_tree", None).result()
        gc.collect()

    def _check(self) -> None:
        if self._cancelled.is_set():
            raise Skipped("interrupted")

    def _serve(self) -> None:
        jobs: list[Job] = []
        try:
            jobs += self._waiting.get_nowait()
            self._check()
            tree = self._load()
            # In a run, other trials are about to ask too. A lone caller is not kept waiting.
            linger = 0.02 if threading.active_count() > 16 and not jobs[0][0].alone else 0
            while True:
                jobs += self._waiting.get(timeout=linger)
        except Empty:
            pass
        except BaseException as error:
            _fail(jobs, error)
            return
        try:
            for batch in [[job] for job in jobs if job[0].alone] + [
                [job for job in jobs if not job[0].alone]
            ]:
                if batch:
                    self._answer(tree, batch)
        except BaseException as error:
            _fail(jobs, error)

    def _load(self) -> Tree:
        if self._tree is None:
            engine: Engine
            try:
                if self.engine_name == "mlx":
                    from caseeval.models.local.mlx_engine import MlxEngine

                    engine = MlxEngine(self.folder, self.precision)
                else:
                    from caseeval.models.local.torch_engine import TorchEngine

                    engine = TorchEngine(self.folder, self.precision)
            except (OSError, ValueError) as error:
                raise InputError(f"Cannot load {self.name}: {error}") from error
            self._tree, self._prompter = Tree(engine, self._check), Prompter(engine.tokenizer)
        return self._tree

    def _answer(self, tree: Tree, jobs: list[Job]) -> None:
        start = time.perf_counter()
        if jobs[0][0].alone:
            tree.keep_prefix_of([0])
        questions: list[tuple[Job, scoring.Question]] = []
        drafts: list[tuple[Job, generation.Draft]] = []
        for job in jobs:
            try:
                task = self._tokenize(job[0], tree.engine.context)
            except Exception as error:
                job[1].set_exception(error)
                continue
            if isinstance(task, scoring.Question):
                questions.append((job, task))
            else:
                drafts.append((job, task))

        def finish(job: Job, reply: Reply) -> None:
            reply = replace(
                reply, cost=0.0, latency=time.perf_counter() - start, batched=len(jobs) > 1
            )
            job[1].set_result(portable.restore(reply, job[0], {}))

        for index, logprobs in scoring.score(tree, [question for _, question in questions]):
            job, question = questions[index]
            finish(job, Reply(logprobs=logprobs, usage=Usage(len(question.context))))
        for index in generation.generate(tree, [draft for _, draft in drafts]):
            job, draft = drafts[index]
            text = tree.engine.tokenizer.decode(draft.tokens[:-1] if draft.ended else draft.tokens)
            usage = Usage(len(draft.context), len(draft.tokens))
            finish(job, Reply(text, usage=usage, status="ok" if draft.ended else "truncated"))

    def _tokenize(self, request: Request, limit: int) -> scoring.Question | generation.Draft:
        text = self._prompter.text(portable.adapt(request, enforces_schema=False)[0])
        if request.options:
            question = self._prompter.question(text, request.options)
            self._fit(len(question.context) + max(map(len, question.options)), limit)
            return question
        context = self._prompter.encode(text)
        self._fit(len(context) + 1, limit)
        rng = np.random.default_rng(None if request.seed is None else [request.seed, *context])
        room = min(request.max_tokens or MAX_TOKENS, limit - len(context))
        return generation.Draft(context, room, request.temperature or 0.0, rng)

    def _fit(self, tokens: int, limit: int) -> None:
        if tokens > limit:
            raise CallError(
                f"The input has {tokens} tokens, and the context of {self.name} holds {limit}. Shorten it."
            )


def _fail(jobs: list[Job], error: BaseException) -> None:
    for _, future in jobs:
        if not future.done():
            future.set_exception(error)


def _find(model: str, offline: bool) -> Path:
    """The model's folder. A model that is already downloaded stays at that revision."""
    if Path(model).is_dir():
        return Path(model)
    warnings.filterwarnings("ignore", "IProgress not found")  # its text bars work without widgets
    from huggingface_hub import snapshot_download

    cause: Exception | str = "the download is incomplete"
    for local_only in (True,) if offline else (True, False):
        try:
            folder = Path(
                snapshot_download(
                    model, allow_patterns=FILES, ignore_patterns="*/*", local_files_only=local_only
                )
            )
        except Exception as error:  # The hub's errors share no base class.
            cause = type(error).__name__
            continue
        if any(folder.glob("*.safetensors")) and any(folder.glob("tokenizer*")):
            return folder
    remedy = (
        "Run once without --offline to download it."
        if offline
        else "Check its name and the network."
    )
    raise InputError(
        f'"{model}" is neither a folder nor an available Hugging Face model ({cause}). {remedy}'
    )
