"""The default model against llama.cpp's server: the same 16-bit weights, tokens and threads.

Give a `llama-server` that was built for this processor, by --server or on PATH. The peer gets its
prompt cache, and each number of slots that is listed for the work; its best time counts.
"""

import argparse
import json
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import httpx2
import torch
import transformers
from harness import Result, need_shared, show, spread, timed

import caseeval as ce
from caseeval.models.local import CPU_DEFAULT
from caseeval.models.local.prompts import Prompter
from caseeval.models.messages import Reply, Request, as_messages
from caseeval.models.replies import adapt
from caseeval.studies.toolcalls.data import load_cases, load_tools
from caseeval.studies.toolcalls.study import ARMS, agent

THREADS = torch.get_num_threads()


class Work(NamedTuple):
    requests: list[Request]
    slots: tuple[int, ...]
    target: float


def tool_requests(count: int, dataset: Path | None = None) -> list[Request]:
    asked, registry = [], load_tools()
    recorder = ce.Mock(lambda request: asked.append(request) or "Noted.")
    for case in spread(load_cases(dataset)[0], count):
        agent(case, recorder, ARMS["raw"], registry)
    return [replace(request, max_tokens=96) for request in asked]


def all_work(offset: int) -> dict[str, Work]:
    """`offset` moves to other questions."""
    data = need_shared() / "data"

    def rows(name: str, count: int) -> list[dict[str, str]]:
        lines = (data / "tasks" / name).read_text().splitlines()
        return [json.loads(line) for line in lines[offset : offset + count]]

    sums = [
        Request(as_messages(row["question"]), max_tokens=128)
        for row in rows("gsm8k/test.jsonl", 33)
    ]
    choose = "{goal}\nA. {sol1}\nB. {sol2}\nAnswer with A or B."
    letters = [
        Request(as_messages(choose.format_map(row)), max_tokens=1)
        for row in rows("piqa/validation.jsonl", 64)
    ]
    when2call = data / "when2call/when2call_test_llm_judge.jsonl"
    return {
        "60 built-in tool cases": Work(tool_requests(60), (2, 4), 5),
        "64 one-token answers": Work(letters, (1, 8), 2),
        "8 When2Call cases": Work(tool_requests(8, when2call), (1, 8), 2),
        "32 GSM8K questions": Work(sums[:32], (32, 8), 1.5),
        "one reply": Work(sums[32:], (1,), 0.8),
    }


@contextmanager
def serving(program: str, weights: Path, slots: int) -> Iterator[httpx2.Client]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    line = [program, "-m", weights, "--host", "127.0.0.1", "--port", port, "-t", THREADS]
    line += ["-np", slots, "-c", slots * (512 if slots > 8 else 4096)]
    server = subprocess.Popen(list(map(str, line)), stderr=subprocess.DEVNULL)
    try:
        with httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=900) as client:
            while server.poll() is None:
                with suppress(httpx2.TransportError):
                    if client.get("/health").is_success:
                        break
                time.sleep(0.1)
            yield client
    finally:
        server.kill()


def theirs(client: httpx2.Client, work: Work, prompter: Prompter, slots: int) -> list[str]:
    def complete(request: Request) -> str:
        tokens = prompter.encode(prompter.text(adapt(request, enforces_schema=False)[0]))
        body = {"prompt": tokens, "n_predict": request.max_tokens, "temperature": 0}
        written = client.post("/completion", json=body | {"return_tokens": True}).json()["tokens"]
        return prompter.tokenizer.decode(written).removesuffix(prompter.tokenizer.eos_token)

    with ThreadPoolExecutor(slots) as pool:
        return list(pool.map(complete, work.requests))


def ours(model: ce.Model, work: Work) -> tuple[float, list[Reply]]:
    """From an empty cache. The calls are left in the text, so that it can be compared."""
    model.complete(Request(as_messages("Hi"), max_tokens=1, alone=True))
    with patch("caseeval.models.local.worker.with_calls", lambda reply, *_: reply):
        return timed(model.send, work.requests)


def beside_other_work(model: ce.Model, work: Work) -> float:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            return ours(model, work)[0]
        finally:
            busy.kill()


def results(program: str, weights: Path, options: argparse.Namespace) -> Iterator[Result]:
    model = ce.load_model(f"torch:{CPU_DEFAULT}", precision="float32")
    prompter = Prompter(transformers.AutoTokenizer.from_pretrained(model.folder))
    for name, work in all_work(options.offset).items():
        if options.only not in name:
            continue
        (seconds, replies), runs = ours(model, work), {}
        for slots in work.slots[: options.tries]:
            with serving(program, weights, slots) as client:
                runs[slots] = timed(theirs, client, work, prompter, slots)
            print(f"{name}, {slots} slots: {runs[slots].seconds:.1f} s", file=sys.stderr)
        slots, best = min(runs.items(), key=lambda pair: pair[1].seconds)
        same = sum(own.text == text for own, text in zip(replies, best.value, strict=True))
        ratio = best.seconds / seconds
        measured = (
            f"{best.seconds:.1f} s ({slots} slots) / {seconds:.1f} s = {ratio:.2f}×; "
            f"the same text in {same} of {len(replies)}"
        )
        yield Result(name, measured, f"at least {work.target}×", ratio >= work.target)
        if options.busy:
            slower = beside_other_work(model, work) / seconds
            measure = f"{name}, beside a busy process"
            yield Result(measure, f"{slower:.2f}× the time", "at most 2.5×", slower <= 2.5)


def instructions(program: str, weights: Path) -> str:
    line = [program, "-m", str(weights), "--host", "127.0.0.1", "--port", "0", "-lv", "4"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as server:
        found = next((own for own in server.stderr if "system_info" in own), "")
        server.kill()
    return (
        ", ".join(re.findall(r"(\w+) = 1\b", found.partition("CPU :")[2])) or "none that it names"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", default=shutil.which("llama-server"))
    parser.add_argument("--only", default="", help="a part of the work's name")
    parser.add_argument("--offset", type=int, default=500, help="of the first question")
    parser.add_argument("--tries", type=int, help="numbers of slots, for each work")
    parser.add_argument("--busy", action="store_true", help="time each beside other work too")
    given = parser.parse_args()
    if not given.server:
        sys.exit(print("Skipped: there is no llama-server on PATH. Give one with --server."))
    with tempfile.TemporaryDirectory() as folder:
        gguf = Path(folder, "model.gguf")
        subprocess.run([sys.executable, need_shared() / "to_gguf.py", gguf], check=True)
        built = f"llama.cpp was built with: {instructions(given.server, gguf)}."
        show(results(given.server, gguf, given), f"{CPU_DEFAULT}, {THREADS} threads. {built}")
