"""The local scorer beside lm-evaluation-harness, its peer.

Both have the same model, precision, prompts and threads, and are measured in one run.
"""

import json
from collections.abc import Iterator

import numpy as np
import torch
from harness import Result, Timed, need_shared, show, timed
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from scipy.special import softmax

import caseeval as ce
from caseeval.models.local.prompts import Prompter, shared_length
from caseeval.models.types import Request
from caseeval.studies import decisions

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ITEMS = 64
ours = ce.load_model(f"torch:{MODEL}", precision="float32")
peer = HFLM(str(ours.folder), dtype="float32", device="cpu")
prompter = Prompter(peer.tokenizer)


def questions(task: decisions.Task, texts: list[str]) -> list[Request]:
    return [Request(task.messages(text), options=list(task.keys.values())) for text in texts]


def our_scores(batch: list[Request]) -> Timed:
    unrelated = "Something else, so that the shared prefix must be computed again."
    ours.score(unrelated, ["a", "b"], system="Other.")
    seconds, replies = timed(ours.send, batch)
    return Timed(seconds, np.array([reply.probabilities for reply in replies]))


def peer_scores(batch: list[Request], batch_size: int) -> Timed:
    pairs = [(prompter.text(request), option) for request in batch for option in request.options]
    instances = [Instance("loglikelihood", {}, pair, at) for at, pair in enumerate(pairs)]
    peer.batch_size_per_gpu = batch_size
    seconds, results = timed(peer.loglikelihood, instances, disable_tqdm=True)
    logprobs = np.reshape([logprob for logprob, _ in results], (len(batch), -1))
    return Timed(seconds, softmax(logprobs, axis=1))


def best_peer_batch(batch: list[Request]) -> int:
    return min((1, 4, 16), key=lambda size: peer_scores(batch[:16], size).seconds)


def matrix_speed() -> float:
    """The best float32 rate that either of PyTorch's CPU backends reaches on large matrices."""
    size = 2048
    matrix = torch.randn(size, size)
    packed = torch.ops.mkldnn._reorder_linear_weight(matrix, size)
    products = [
        lambda: matrix @ matrix,
        lambda: torch.ops.mkldnn._linear_pointwise(matrix, packed, None, "none", [], ""),
    ]
    return 2 * size**3 / min(timed(product).seconds for product in products * 8)


def agreement(mine: np.ndarray, theirs: np.ndarray) -> Result:
    gap = np.abs(mine - theirs).max()
    return Result("  largest gap in probability", f"{gap:.0e}", "at most 1e-3", gap <= 1e-3)


def batched(
    name: str, batch: list[Request], peer_batch: int, least: int | None = None
) -> Iterator[Result]:
    """A whole batch at once. `least` is the target, as a multiple of the peer's speed."""
    mine, theirs = our_scores(batch), peer_scores(batch, peer_batch)
    prompts = [prompter.encode(prompter.text(request)) for request in batch]
    shared = shared_length(prompts)
    own_tokens = np.mean([len(prompt) - shared for prompt in prompts])
    gain = theirs.seconds / mine.seconds
    speed = Result(
        f"{len(batch)} items, {name}, {shared} shared tokens and {own_tokens:.0f} of their own; "
        f"peer batch {peer_batch}",
        f"{theirs.seconds:.1f} s / {mine.seconds:.2f} s = {gain:.1f}×",
    )
    yield speed._replace(target=f"at least {least}×", met=gain >= least) if least else speed
    yield agreement(mine.value, theirs.value)

    weights = sum(weight.numel() for weight in peer.model.model.layers.parameters())
    used = 2 * weights * (shared + len(batch) * own_tokens) / mine.seconds
    peak = matrix_speed()
    yield Result(
        "  share of the CPU's matrix speed",
        f"{used / 1e9:.0f} / {peak / 1e9:.0f} GFLOPS = {used / peak:.0%}",
    )


def one_at_a_time(task: decisions.Task, texts: list[str]) -> Result:
    def median_seconds(requests: list[Request]) -> float:
        return np.median([timed(ours.complete, request).seconds for request in requests])

    first, *others = questions(task, texts[:33])
    ours.complete(first)  # It computes the shared prefix.
    warm = median_seconds(others)
    cold = median_seconds(
        [Request(task.messages(text), max_tokens=1, alone=True) for text in texts[:32]]
    )
    return Result(
        "one warm decision, against one uncached token",
        f"{cold * 1e3:.0f} ms / {warm * 1e3:.0f} ms = {cold / warm:.1f}×",
        "at least 4×",
        cold >= 4 * warm,
    )


def many_options(peer_batch: int) -> Iterator[Result]:
    folder = need_shared() / "data/banking77"
    categories = json.loads((folder / "categories.json").read_text())
    task = decisions.Task("Classify the banking query.", dict.fromkeys(categories, ""))
    batch = questions(task, [row["text"] for row in ce.read_items(folder / "test.csv")[::100]])
    few = 3  # The peer runs the prompt once for each of the 77 options.
    mine, theirs = our_scores(batch), peer_scores(batch[:few], peer_batch)
    own_seconds, peer_seconds = mine.seconds / len(batch), theirs.seconds / few
    gain = peer_seconds / own_seconds
    yield Result(
        "BANKING77, per item",
        f"{peer_seconds:.1f} s / {own_seconds:.2f} s = {gain:.0f}×",
        "at least 80×",
        gain >= 80,
    )
    yield agreement(mine.value[:few], theirs.value)


def main() -> Iterator[Result]:
    data = decisions.load_dataset()
    texts = [item["text"] for item in data.test[:ITEMS]]
    examples = [[item["text"], item["label"]] for item in data.calibration[:8]]
    # Letters are the peer's best case: options of one token share one forward pass there too.
    task = decisions.Task(data.instruction, data.options, examples, letters=True)
    bare_task = decisions.Task(data.instruction, data.options, letters=True)
    few_shot, zero_shot = questions(task, texts), questions(bare_task, texts)

    our_scores(few_shot[:8])  # to warm both up
    peer_scores(few_shot[:2], 1)
    peer_batch = best_peer_batch(few_shot)
    yield from batched("few-shot", few_shot, peer_batch, least=10)
    yield from batched("zero-shot", zero_shot, best_peer_batch(zero_shot))
    yield one_at_a_time(task, texts)
    yield from many_options(peer_batch)


if __name__ == "__main__":
    show(main(), f"{MODEL}, float32, {torch.get_num_threads()} threads.")
