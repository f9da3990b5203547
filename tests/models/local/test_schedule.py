"""Batching, the cache and the tree, on a tiny random model."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tiny_models import Plain, save_tiny

import caseeval as ce
from caseeval.models.local import decoding as generation
from caseeval.models.local import packing, schedule, torch_attention, tree
from caseeval.models.local import packing as blocks
from caseeval.models.messages import Request, Skipped

SHARED = "All of these requests begin with the same words. "
OPTIONS = ["yes", "no", "not sure"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def model(folder):
    return loaded("torch", folder)


def loaded(engine, folder):
    pytest.importorskip("mlx_lm" if engine == "mlx" else "torch")
    model = ce.load_model(f"{engine}:{folder}", precision="float32")
    model.ask("?", max_tokens=1)
    return model


def asking(prompt, **settings):
    return Request([{"role": "user", "content": prompt}], **settings)


def passes_of(model, before_each=lambda: None):
    """A list that gets the layout of each later pass."""
    engine, layouts = model._owner.answerer.engine, []
    packed = engine.packed

    def watched(tokens, layout):
        layouts.append(layout)
        before_each()
        return packed(tokens, layout)

    engine.packed = watched
    return layouts


def some_prompts(count):
    rng = np.random.default_rng(0)
    endings = ["".join(rng.choice(list("abc"), rng.integers(1, 40))) for _ in range(count)]
    return [rng.choice([SHARED, SHARED, "Other. "]) + ending for ending in endings]


@pytest.mark.parametrize("engine", ["torch", "mlx"])
def test_replies_are_right_in_a_cache_too_small_for_them(folder, monkeypatch, engine):
    monkeypatch.setattr(packing, "MOST_SLOTS", 150)
    monkeypatch.setattr(schedule, "LEAST_ROOM", 30)
    monkeypatch.setattr(tree, "CHUNK", 23)
    monkeypatch.setattr(blocks, "CPU_START", 20)
    monkeypatch.setattr(blocks, "LEAST_SHARED", 4)
    monkeypatch.setattr(torch_attention, "SPARE_SLOTS", 1)
    model, plain, prompts = loaded(engine, folder), Plain(engine, folder), some_prompts(10)
    passes = passes_of(model)
    writing = [asking(prompt, max_tokens=25) for prompt in prompts]
    replies = model.send(writing + [asking(prompt, options=OPTIONS[::2]) for prompt in prompts])

    for prompt, written, scored in zip(prompts, replies[:10], replies[10:], strict=True):
        assert written.text == plain.greedy(prompt, 25)
        truth = [plain.logprob(prompt, option) for option in OPTIONS[::2]]
        assert scored.logprobs == pytest.approx(truth, abs=1e-3)
    assert sum(len(layout.slots) for layout in passes) > 400
    # A trim comes between passes, so the last prompt to join can overshoot.
    assert max(max(layout.slots) for layout in passes) < 150 + max(map(len, prompts))


def test_a_waiting_request_takes_the_place_of_one_that_ends(model, monkeypatch):
    monkeypatch.setattr(schedule, "BATCH", 2)
    model._owner.answerer.engine.cheap_rows = 0
    passes = passes_of(model)
    lengths = {"a": 9, "b": 3, "c": 3, "d": 3}
    model.send([asking(prompt, max_tokens=length) for prompt, length in lengths.items()])
    assert [len(layout.read) for layout in passes] == [2] * 9


def test_a_request_that_comes_meanwhile_joins_the_batch(model):
    model._owner.answerer.engine.cheap_rows = 0
    owner, late = model._owner, []

    def ask_during_the_first_pass():
        if not late:
            late.append(pool.submit(model.complete, asking("b", max_tokens=2)))
            while owner._waiting.empty():
                threading.Event().wait(0.001)

    with ThreadPoolExecutor(1) as pool:
        passes = passes_of(model, ask_during_the_first_pass)
        first = model.complete(asking("a", max_tokens=5))
    assert [len(layout.read) for layout in passes] == [1, 2, 2, 1, 1]
    assert first.batched
    assert late[0].result().batched


@pytest.mark.parametrize("engine", ["torch", "mlx"])
@pytest.mark.parametrize(("right", "expected_passes"), [(3, 3), (1, 6), (0, 12)])
def test_guesses_save_passes_and_never_change_the_text(
    folder, monkeypatch, engine, right, expected_passes
):
    model, plain = loaded(engine, folder), Plain(engine, folder)
    truth = plain.encode(SHARED)
    for _ in range(15):
        truth.append(int(plain.logits(truth)[-1].argmax()))

    def guess(tokens, most):
        coming = truth[len(tokens) :][:3]
        return [*coming[:right], *(token ^ 1 for token in coming[right:])][:most]

    monkeypatch.setattr(generation, "guess", guess)
    passes = passes_of(model)
    assert model.ask(SHARED, max_tokens=12).text == plain.greedy(SHARED, 12)
    assert len(passes) == expected_passes


def test_a_guess_is_what_followed_the_longest_match():
    assert generation.guess([1, 2, 3, 4, 5, 9, 2, 7, 1, 2], most=3) == [3, 4, 5]
    assert generation.guess([1, 2, 3], most=3) == []


def test_a_timed_request_runs_by_itself_with_nothing_cached(model):
    passes = passes_of(model)
    other, timed = model.send(
        [asking("abc", max_tokens=1), asking("abc", max_tokens=1, alone=True)]
    )
    assert [len(layout.slots) for layout in passes] == [3, 3]
    assert not other.batched
    assert not timed.batched


def test_a_conversation_is_not_read_again_after_other_requests(model):
    model.send([asking(prompt, max_tokens=1) for prompt in (SHARED, "Something else.")])
    passes = passes_of(model)
    model.complete(asking(SHARED + "And?", max_tokens=1))
    assert [len(layout.slots) for layout in passes] == [len("And?")]


def test_a_seeded_draw_is_the_same_in_any_batch(model, folder, monkeypatch):
    requests = [
        asking(prompt, max_tokens=12, temperature=1.0, seed=seed)
        for prompt in some_prompts(3)
        for seed in (1, 2)
    ]
    together = [reply.text for reply in model.send(requests)]
    assert together == [model.complete(request).text for request in requests]
    assert len(set(together)) == len(requests)

    monkeypatch.setattr(packing, "reach", lambda config: 0)
    with pytest.warns(UserWarning, match="one request at a time"):
        unpacked = loaded("torch", folder)
    assert together == [reply.text for reply in unpacked.send(requests)]


def test_an_interrupted_batch_leaves_nothing_half_run_behind(model, folder, monkeypatch):
    monkeypatch.setattr(tree, "CHUNK", 10)
    passes = passes_of(model, lambda: len(passes) == 2 and model.cancel())
    with pytest.raises(Skipped):
        model.send([asking(prompt, max_tokens=5) for prompt in some_prompts(4)])
    model._owner._thread.submit(int).result()  # The cancellation has run its course.
    assert model.ask(SHARED, max_tokens=5).text == Plain("torch", folder).greedy(SHARED, 5)


def test_unrelated_sequences_do_not_attend_over_each_other():
    thousand = (1 << 1000) - 1
    parts = blocks.split([thousand, thousand << 1000, thousand << 2000], blocks.CPU_START)
    assert [part.visible.shape for part in parts] == [(1, 1000)] * 3


def test_the_cache_takes_a_quarter_of_the_free_memory_up_to_a_limit():
    assert packing.capacity(free_bytes=400_000_000, bytes_per_slot=50_000) == 2000
    assert packing.capacity(free_bytes=10**12, bytes_per_slot=50_000) == packing.MOST_SLOTS


def test_a_stop_text_ends_the_writing_where_the_whole_reply_holds_it(model):
    whole = model.ask("Go on.", max_tokens=24)
    for at in (3, 9):
        stop = whole.text[at : at + 2]
        reply = model.ask("Go on.", max_tokens=24, stop=[stop, "never written"])
        assert (reply.text, reply.stop) == (whole.text.split(stop)[0], "stop_sequence")
        assert reply.usage.output_tokens < whole.usage.output_tokens


def test_top_p_narrows_the_draw_and_is_noted_where_nothing_is_drawn(model):
    def text(**settings):
        return model.complete(asking("Go on.", max_tokens=12, seed=1, **settings)).text

    assert text(temperature=5, top_p=1e-6) == text() != text(temperature=5)
    assert text(temperature=5, top_p=1) == text(temperature=5)
    assert "greedy" in model.ask("Go on.", max_tokens=2, top_p=0.5).adjusted[0]
    with pytest.raises(ce.InputError, match="it takes none"):
        model.ask("Go on.", reasoning="high")


@pytest.mark.parametrize(("top_p", "kept"), [(0.4, [1]), (0.6, [1, 3]), (0.9, [0, 1, 3])])
def test_the_nucleus_is_the_fewest_tokens_that_reach_top_p(top_p, kept):
    logits = generation.nucleus(np.log([0.15, 0.5, 0.05, 0.3]), top_p)
    assert list(np.flatnonzero(np.isfinite(logits))) == kept
