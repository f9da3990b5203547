"""The local scorer beside lm-evaluation-harness: the same model, precision, prompts and threads, in one run."""

import json

import numpy as np
import torch
from harness import need_shared, show, timed
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from scipy.special import softmax

import caseeval as ce
from caseeval.models.local.prompts import Prompter
from caseeval.models.types import Request
from caseeval.studies import decisions

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ours = ce.load_model(f"torch:{MODEL}", precision="float32")
harness = HFLM(str(ours.folder), dtype="float32", device="cpu")
prompter = Prompter(harness.tokenizer)


def requests(task, texts, **settings):
    return [
        Request(task.messages(text), **(settings or {"options": list(task.keys.values())}))
        for text in texts
    ]


def score(batch):
    ours.score(
        "Something else, so that the shared prefix must be computed again.",
        ["a", "b"],
        system="Other.",
    )
    seconds, replies = timed(lambda: ours.send(batch))
    return seconds, np.array([reply.probabilities for reply in replies])


def peer_score(batch, size):
    pairs = [(prompter.text(request), option) for request in batch for option in request.options]
    instances = [Instance("loglikelihood", {}, pair, at) for at, pair in enumerate(pairs)]
    harness.batch_size_per_gpu = size
    seconds, results = timed(lambda: harness.loglikelihood(instances, disable_tqdm=True))
    return seconds, softmax(
        np.reshape([logprob for logprob, _ in results], (len(batch), -1)), axis=1
    )


def best_size(batch):
    return min((1, 4, 16), key=lambda size: peer_score(batch[:16], size)[0])


def matrix_speed():
    """The best float32 rate that either of PyTorch's CPU backends reaches on large matrices."""
    a = torch.randn(2048, 2048)
    packed = torch.ops.mkldnn._reorder_linear_weight(a, 2048)
    products = [
        lambda: a @ a,
        lambda: torch.ops.mkldnn._linear_pointwise(a, packed, None, "none", [], ""),
    ]
    return 2 * 2048**3 / min(timed(product)[0] for product in products * 8)


def main():
    data = decisions.load_dataset()
    texts = [item["text"] for item in data.test[:64]]
    examples = [[item["text"], item["label"]] for item in data.calibration[:8]]
    # Letters are the peer's best case: options of one token share one forward pass there too.
    few, zero = (
        decisions.Task(data.instruction, data.options, shots, letters=True)
        for shots in (examples, [])
    )
    score(requests(few, texts[:8]))
    peer_score(requests(few, texts[:2]), 1)
    sizes = {}
    for name, task, least in (("few-shot", few, 10), ("zero-shot", zero, None)):
        batch = requests(task, texts)
        sizes[name] = best_size(batch)
        (own, mine), (peer, theirs) = score(batch), peer_score(batch, sizes[name])
        tokens = [prompter.encode(prompter.text(request)) for request in batch]
        shared = next(
            at for at, column in enumerate(zip(*tokens, strict=False)) if len(set(column)) > 1
        )
        extra = sum(map(len, tokens)) / len(tokens) - shared
        size = f"64 items, {name}, {shared} shared tokens and {extra:.0f} of their own; peer batch {sizes[name]}"
        yield (
            size,
            f"{peer:.1f} s / {own:.2f} s = {peer / own:.1f}×",
            f"at least {least}×" if least else "",
            least and peer >= least * own,
        )
        gap = np.abs(mine - theirs).max()
        yield "  largest gap in probability", f"{gap:.0e}", "at most 1e-3", gap <= 1e-3
        weights = sum(weight.numel() for weight in harness.model.model.layers.parameters())
        used, peak = 2 * weights * (shared + 64 * extra) / own, matrix_speed()
        yield (
            "  share of the CPU's matrix speed",
            f"{used / 1e9:.0f} / {peak / 1e9:.0f} GFLOPS = {used / peak:.0%}",
            "",
            None,
        )

    warm = np.median(
        [timed(lambda r=r: ours.complete(r))[0] for r in requests(few, texts[:33])][1:]
    )
    cold = np.median(
        [
            timed(lambda r=r: ours.complete(r))[0]
            for r in requests(few, texts[:32], max_tokens=1, alone=True)
        ]
    )
    yield (
        "one warm decision, against one uncached token",
        f"{cold * 1e3:.0f} ms / {warm * 1e3:.0f} ms = {cold / warm:.1f}×",
        "at least 4×",
        cold >= 4 * warm,
    )

    folder = need_shared() / "data/banking77"
    task = decisions.Task(
        "Classify the banking query.",
        dict.fromkeys(json.loads((folder / "categories.json").read_text()), ""),
    )
    batch = requests(task, [row["text"] for row in ce.read_items(folder / "test.csv")[::100]])
    (own, mine), (peer, theirs) = score(batch), peer_score(batch[:3], sizes["few-shot"])
    own, peer, gap = own / len(batch), peer / 3, np.abs(mine[:3] - theirs).max()
    yield (
        "BANKING77, per item",
        f"{peer:.1f} s / {own:.2f} s = {peer / own:.0f}×",
        "at least 80×",
        peer >= 80 * own,
    )
    yield "  largest gap in probability", f"{gap:.0e}", "at most 1e-3", gap <= 1e-3


if __name__ == "__main__":
    show(main(), f"{MODEL}, float32, {torch.get_num_threads()} threads.")
