"""`evaluate` against lm-evaluation-harness's own `hf` back end: the same scores, in what time?

Both read the same files, in float32. The peer gets each batch size that is listed, and its best
time counts. Loading the model and the task is left out on both sides.
"""

import argparse
import json
import logging
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

import lm_eval
import numpy as np
import pandas as pd
from harness import Result, need_shared, show, timed
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager

import caseeval as ce
from caseeval.runs.run import Run

MMLU = ["mmlu_anatomy", "mmlu_high_school_biology", "mmlu_marketing", "mmlu_philosophy"]
SHOTS = dict.fromkeys(MMLU, 5)
TASKS = [*MMLU, "arc_easy", "piqa", "winogrande", "lambada_openai", "gsm8k"]
TARGETS = dict.fromkeys(MMLU, 8) | {"arc_easy": 4, "piqa": 2, "gsm8k": 2}
STOCK = Path(lm_eval.__file__).parent / "tasks"


def copied(name: str, count: int, folder: Path) -> Path:
    """A task's first documents, and a file from which the peer reads them."""
    (folder / name).mkdir()
    files = {}
    for path in (need_shared() / "data/tasks" / name).glob("*.jsonl"):
        lines = path.read_text().splitlines(keepends=True)
        files[path.stem] = str(folder / name / path.name)
        Path(files[path.stem]).write_text("".join(lines[: None if path.stem == "train" else count]))
    scored = "test" if "test" in files else "validation"
    stock = next(
        path
        for pattern in (f"**/{name}.yaml", f"{name}/*.yaml")
        for path in sorted(STOCK.glob(pattern))
        if {f"task: {name}", f'"task": "{name}"'} & set(path.read_text().splitlines())
    )
    config = {"include": str(stock), "dataset_path": "json", "dataset_name": None}
    config |= {"dataset_kwargs": {"data_files": files}, "test_split": scored, "task": name}
    config |= {"training_split": "train" if "train" in files else None, "validation_split": None}
    (folder / "peer").mkdir(exist_ok=True)
    (folder / "peer" / f"{name}.yaml").write_text(json.dumps(config))
    return folder / "peer"


def theirs(peer: HFLM, name: str, configs: Path, sizes: list[int]) -> tuple[float, int, list[dict]]:
    manager, runs = TaskManager(include_path=str(configs), include_defaults=False), []
    for size in sizes:
        loaded = manager.load([name])
        [task] = loaded["tasks"].values()
        task.set_config("num_fewshot", SHOTS.get(name, task.config.num_fewshot or 0))
        task.set_fewshot_seed(1234)
        peer.batch_size_per_gpu = size
        seconds, found = timed(lm_eval.evaluate, peer, loaded, bootstrap_iters=0)
        runs.append((seconds, size, found["samples"][name]))
    return min(runs, key=lambda run: run[0])


def agreement(run: Run, samples: list[dict]) -> tuple[int, float]:
    """How many documents have every score the same, and the largest gap in log-probability."""
    rows, differing, gaps = run.tidy.set_index("doc_id"), set(), [0.0]
    for sample in samples:
        row = rows.loc[sample["doc_id"]]
        suffix = "" if sample["filter"] == "none" else f",{sample['filter']}"
        for metric in set(sample["metrics"]) - {"perplexity"}:
            if pd.isna(row[metric + suffix]) or row[metric + suffix] != sample[metric]:
                differing.add(sample["doc_id"])
        if isinstance(row["output"], dict):
            logprobs = [response[0] for response in sample["filtered_resps"]]
            gaps.append(np.abs(np.subtract(logprobs, row["output"]["logprobs"])).max())
    return len(rows) - len(differing), max(gaps)


def results(options: argparse.Namespace, folder: Path) -> Iterator[Result]:
    model = ce.load_model(f"torch:{options.model}", precision="float32")
    peer = HFLM(str(model.folder), dtype="float32", device="cpu")
    for name in options.tasks:
        configs = copied(name, min(options.items, 32) if name == "gsm8k" else options.items, folder)
        task = ce.task(name, SHOTS.get(name), data=folder)
        model.loglikelihood("Once", " upon")
        seconds, run = timed(ce.run, task.items, {"lm-eval": task.arm}, model, task.grade)
        best, size, samples = theirs(peer, name, configs, options.batches)
        (same, gap), count = agreement(run, samples), len(task.items)
        least = 30 / 32 if name == "gsm8k" else 0.995
        measured = f"{same} of {count}; log-probabilities within {gap:.0e}"
        yield Result(f"{name}: same scores", measured, f"{least:.1%}", same >= least * count)
        ratio, target = best / seconds, TARGETS.get(name, 1)
        measured = f"{best:.1f} s (batch {size}) / {seconds:.1f} s = {ratio:.1f}×"
        yield Result(f"{name}: time", measured, f"at least {target}×", ratio >= target)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    parser.add_argument("--items", type=int, default=200)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 8, 32])
    given = parser.parse_args()
    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as own, chdir(own):
        show(results(given, Path(own)), f"{given.model}, against lm-eval {lm_eval.__version__}.")
