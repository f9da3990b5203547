"""The runner's overhead against a stand-in server, beside Inspect AI and the bare SDK. No model is involved."""

import contextlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import need_shared, show, timed

PARALLEL = 64


def ours(url):
    import caseeval as ce

    arms = {"a": lambda item, model: model.ask(item["question"]).text}

    def go(count, label):
        items = [{"id": n, "question": f"{label} question {n}"} for n in range(count)]
        run = ce.run(
            items,
            arms,
            "openai:gpt-4o",
            lambda item, output: output == "ANSWER: A",
            base_url=url,
            parallel=PARALLEL,
        )
        return sum(trial.scores.get("correct", False) for trial in run.trials)

    return go


def bare(url):
    import openai

    client = openai.OpenAI(base_url=url)

    def ask(n):
        reply = client.chat.completions.create(
            model="gpt-4o", messages=[{"role": "user", "content": f"question {n}"}]
        )
        return reply.choices[0].message.content == "ANSWER: A"

    return lambda count, label: sum(ThreadPoolExecutor(PARALLEL).map(ask, range(count)))


def inspect(url):
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import includes

    def go(count, label):
        task = inspect_ai.Task(
            [Sample(f"{label} question {n}", target="ANSWER: A") for n in range(count)],
            scorer=includes(),
        )
        settings = {
            "max_connections": PARALLEL,
            "display": "none",
            "model_args": {"responses_api": False},
        }
        [log] = inspect_ai.eval(task, "openai/gpt-4o", model_base_url=url, **settings)
        return round(
            log.results.scores[0].metrics["accuracy"].value * log.results.completed_samples
        )

    return go


def child(tool, url, count):
    """Each measurement has a process of its own, and is warmed so that imports are left out."""
    go = {"ours": ours, "bare": bare, "inspect": inspect}[tool](url)
    go(2, "warm")
    seconds, right = timed(lambda: go(count, "timed"))
    print(
        json.dumps(
            {
                "seconds": seconds,
                "right": right,
                "gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
            }
        )
    )


@contextlib.contextmanager
def stand_in(*flags):
    with subprocess.Popen(
        [sys.executable, need_shared() / "standin.py", *flags], stdout=subprocess.PIPE
    ) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


def measure(tool, url, count, folder=None):
    with tempfile.TemporaryDirectory() as fresh:
        line = [sys.executable, Path(__file__).resolve(), tool, f"{url}/v1", str(count)]
        printed = subprocess.check_output(
            line, cwd=folder or fresh, env=os.environ | {"OPENAI_API_KEY": "stand-in"}
        )
    result = json.loads(printed.splitlines()[-1])
    return result | {"rate": result["right"] / result["seconds"]}


def requests(url):
    return json.load(urllib.request.urlopen(f"{url}/stats"))["requests"]


def main():
    with stand_in() as url, tempfile.TemporaryDirectory() as folder:
        own, sdk, peer = (measure(tool, url, 2000)["rate"] for tool in ("ours", "bare", "inspect"))
        yield (
            "trials a second, against Inspect AI",
            f"{own:.0f} / {peer:.0f} = {own / peer:.1f}×",
            "at least 8×",
            own >= 8 * peer,
        )
        yield (
            "against the bare SDK on threads",
            f"{own:.0f} / {sdk:.0f} = {own / sdk:.2f}×",
            "at least 0.5×",
            own >= sdk / 2,
        )
        first, before = measure("ours", url, 10_000, folder), requests(url)
        gain, sent = (
            first["seconds"] / measure("ours", url, 10_000, folder)["seconds"],
            requests(url) - before,
        )
        yield (
            "rerun of 10,000 stored trials",
            f"{gain:.1f}× as fast, {sent} requests",
            "at least 5×, none",
            gain >= 5 and not sent,
        )
        large = measure("ours", url, 100_000)
        growth = large["seconds"] / first["seconds"]
        yield (
            "100,000 trials against 10,000",
            f"{growth:.1f}×, {large['gb']:.2f} GB",
            "at most 12×, 1 GB",
            growth <= 12 and large["gb"] < 1,
        )
    with stand_in("--latency", "0.2") as url:
        own, sdk, peer = (
            measure(tool, url, 2000)["rate"] / (PARALLEL / 0.2)
            for tool in ("ours", "bare", "inspect")
        )
        yield (
            "share of the ideal rate at 200 ms",
            f"{own:.0%} (bare SDK {sdk:.0%}, Inspect AI {peer:.0%})",
            "at least 80%",
            own >= 0.8,
        )
    with stand_in("--fail-rate", "0.1") as url:
        right = measure("ours", url, 2000)["right"]
        yield "trials right when 10% of requests fail", f"{right} of 2000", "all", right == 2000
    tools = Path(sys.executable).parent
    for name, lines in {
        "import": [
            [sys.executable, "-c", f"import {module}"] for module in ("caseeval", "inspect_ai")
        ],
        "--help": [[tools / program, "--help"] for program in ("caseeval", "inspect")],
    }.items():
        own, peer = (
            min(timed(lambda line=line: subprocess.check_output(line))[0] for _ in range(5))
            for line in lines
        )
        yield (
            f"{name}, against Inspect AI",
            f"{own:.2f} s / {peer:.2f} s = {own / peer:.2f}×",
            "at most 0.25×",
            own <= peer / 4,
        )


if __name__ == "__main__":
    if sys.argv[1:]:
        child(sys.argv[1], sys.argv[2], int(sys.argv[3]))
    else:
        show(main(), "All against a stand-in server.")
