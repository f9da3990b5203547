"""Both engines with a real model, against plain forward passes of transformers."""

import copy
import shutil
import socket
import subprocess
import sys
import threading
import time
import urllib.request

import numpy as np
import pytest
import torch
import transformers
from support import SMALL, run

import caseeval as ce
from caseeval.models.local import tree
from caseeval.models.local.prompts import Prompter
from caseeval.models.messages import CallError, Request, Skipped

PROMPTS = [
    f"Which team should handle this? {text}"
    for text in ("I was charged twice.", "It crashes.", "Add dark mode")
]
OPTIONS = ["billing", "bug", "card_payment_fee", "card_arrival"]


def user(text):
    return [{"role": "user", "content": text}]


@pytest.fixture(scope="module")
def plain(small):
    return load_plain(small.folder)


def load_plain(folder):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    return model, transformers.AutoTokenizer.from_pretrained(folder)


def likelihood(plain, prompt, option):
    model, tokenizer = plain
    text = tokenizer.apply_chat_template(user(prompt), tokenize=False, add_generation_prompt=True)
    start, ids = (tokenizer.encode(own, add_special_tokens=False) for own in (text, text + option))
    with torch.no_grad():
        logprobs = model(torch.tensor([ids])).logits[0].log_softmax(-1)
    return np.exp(sum(logprobs[at - 1, ids[at]].item() for at in range(len(start), len(ids))))


def expected(plain, prompts, options):
    table = np.array(
        [[likelihood(plain, prompt, option) for option in options] for prompt in prompts]
    )
    return table / table.sum(1, keepdims=True)


def test_packed_scores_match_a_plain_pass_in_any_batch_order_or_chunking(small, plain, monkeypatch):
    truth = np.log(expected(plain, PROMPTS, OPTIONS))
    assert np.log(small.score(PROMPTS, OPTIONS)) == pytest.approx(truth, abs=1e-3)
    assert np.log(small.score(PROMPTS[::-1] * 2, OPTIONS[::-1]))[:2:-1, ::-1] == pytest.approx(
        truth, abs=1e-3
    )
    monkeypatch.setattr(tree, "CHUNK", 7)
    small.complete(Request(user("A timed request empties the cache."), max_tokens=1, alone=True))
    assert np.log(small.score(PROMPTS, OPTIONS)) == pytest.approx(truth, abs=1e-3)


@pytest.mark.slow
def test_mlx_matches_a_plain_pass_and_generates_the_same_text(small, plain):
    pytest.importorskip("mlx_lm", reason="MLX is not built for this platform")
    model = ce.load_model(f"mlx:{SMALL}", precision="float32")
    assert np.log(model.score(PROMPTS, OPTIONS)) == pytest.approx(
        np.log(expected(plain, PROMPTS, OPTIONS)), abs=1e-3
    )
    requests = [Request(user(prompt), max_tokens=4) for prompt in PROMPTS[:2]]
    assert [reply.text for reply in model.send(requests)] == [
        reply.text for reply in small.send(requests)
    ]


def greedy(plain, prompt, tokens):
    model, tokenizer = plain
    ids = tokenizer.apply_chat_template(
        user(prompt), add_generation_prompt=True, return_tensors="pt", return_dict=True
    )
    output = model.generate(**ids, max_new_tokens=tokens, do_sample=False)
    return tokenizer.decode(output[0, ids["input_ids"].shape[1] :], skip_special_tokens=True)


def test_batched_generation_matches_transformers(small, plain):
    replies = small.send([Request(user(prompt), max_tokens=8) for prompt in PROMPTS])
    assert [reply.text for reply in replies] == [greedy(plain, prompt, 8) for prompt in PROMPTS]
    assert all(reply.batched and reply.status == "truncated" for reply in replies)


def test_a_label_that_starts_another_gives_up_the_longer_ones_share(small, plain):
    reply = small.ask("Say: Ed's mother", options=["Ed", "Ed's mother", "Sam"])
    ed, mother, sam = (
        likelihood(plain, "Say: Ed's mother", option) for option in ("Ed", "Ed's mother", "Sam")
    )
    assert np.exp(reply.logprobs) == pytest.approx([ed - mother, mother, sam], rel=1e-3)
    assert reply.outside == pytest.approx(1 - ed - sam, abs=1e-4)


def test_each_prompt_can_have_its_own_options(small):
    rows = small.score(PROMPTS[:2], [OPTIONS, OPTIONS[:2]])
    assert [len(row) for row in rows] == [4, 2]
    assert rows[1] == pytest.approx(small.score(PROMPTS[1], OPTIONS[:2])[0], abs=1e-4)


def test_an_option_that_merges_with_the_prompt_is_still_scored(plain):
    tokenizer = plain[1]
    question = Prompter(tokenizer).question("Colour: gre", ["en", "y"])
    assert [tokenizer.decode([*question.context, *path]) for path in question.options] == [
        "Colour: green",
        "Colour: grey",
    ]
    assert tokenizer.decode(question.context) == "Colour:"


@pytest.mark.parametrize("template", ["{{ bos_token }}{{ messages[0].content }}", None])
def test_the_start_token_is_added_once(plain, template):
    tokenizer = copy.deepcopy(plain[1])
    tokenizer.add_bos_token, tokenizer.chat_template = True, template
    assert tokenizer.encode("Good morning")[0] == tokenizer.bos_token_id
    prompter = Prompter(tokenizer)
    assert (
        prompter.encode(prompter.text(Request(user("Good morning")))).count(tokenizer.bos_token_id)
        == 1
    )


def test_thinking_is_switched_off_or_closed(plain):
    tokenizer = copy.deepcopy(plain[1])
    tokenizer.chat_template = "{% if enable_thinking is not false %}THINK{% endif %}<think>\n"
    assert Prompter(tokenizer).text(Request(user("hi"))).split() == ["<think>", "</think>"]


def tool_conversation():
    def call(name, arguments):
        return {"id": name, "type": "function", "function": {"name": name, "arguments": arguments}}

    calls = [call("weather", '{"city": "Oslo"}'), call("clock", "{}")]
    return [
        *user("Is it cold?"),
        {"role": "assistant", "content": None, "tool_calls": calls},
        {"role": "tool", "tool_call_id": "weather", "content": "-3 degrees"},
        {"role": "tool", "tool_call_id": "clock", "content": "09:00"},
        *user("Be brief."),
    ]


ALTERNATING = """{% for message in messages %}
{% if message.role != loop.cycle("user", "assistant") %}{{ raise_exception("roles") }}{% endif %}
{{ "> " + message.content }}{% endfor %}"""


@pytest.mark.parametrize("template", ["its own", ALTERNATING, None])
def test_tool_calls_and_results_reach_the_prompt_in_any_template(plain, template):
    tokenizer = copy.deepcopy(plain[1])
    if template != "its own":
        tokenizer.chat_template = template
    text = Prompter(tokenizer).text(Request(tool_conversation()))
    parts = ["Is it cold?", 'weather({"city": "Oslo"})', "clock", "-3 degrees", "09:00", "Be brief"]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)


def test_a_conversation_with_tool_turns_is_answered(small):
    assert small.ask(tool_conversation(), max_tokens=2).usage.output_tokens > 0


def test_input_past_the_context_is_an_error_not_a_shortened_score(small):
    with pytest.raises(CallError, match="holds 8192"):
        small.score("word " * 9000, ["x", "y"])


def test_one_token_and_direct_scores_each_take_one_pass(small, monkeypatch):
    small.score("warm", OPTIONS)
    engine, passes = small._owner.answerer.engine, []
    forward = engine.packed
    monkeypatch.setattr(
        engine, "packed", lambda tokens, *rest: passes.append(len(tokens)) or forward(tokens, *rest)
    )
    one = small.complete(Request(user("hi"), max_tokens=1, alone=True))
    small.complete(Request(user("hi"), options=["A", "B"], alone=True))
    small.complete(Request(user("hi"), options=["A", "B"]))
    assert passes == [one.usage.input_tokens, one.usage.input_tokens, 1]


def test_sampling_is_seeded_per_trial_whatever_the_batch(small):
    def outputs(**settings):
        shutil.rmtree(".caseeval", ignore_errors=True)
        return list(
            run(small, 2, repeats=2, temperature=1.0, max_tokens=6, **settings).frame["output"]
        )

    batched = outputs()
    assert batched == outputs(parallel=1)
    assert len(set(batched)) == 4
    assert batched != outputs(seed=1)


def test_cancelling_stops_generation_and_leaves_the_model_usable(small):
    before = small.score(PROMPTS[0], OPTIONS)
    threading.Timer(0.3, small.cancel).start()
    with pytest.raises(Skipped):
        small.ask("Count from 1 to 500.", prefill="1, 2, 3, 4, 5, 6,", max_tokens=2000)
    assert small.score(PROMPTS[0], OPTIONS) == pytest.approx(before, abs=1e-4)


def test_offline_never_downloads():
    with pytest.raises(ce.InputError, match="without --offline"):
        run("torch:nobody/not-downloaded", offline=True)


@pytest.mark.slow
def test_a_server_that_we_did_not_write(small):
    pytest.importorskip("mlx_lm")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    process = subprocess.Popen(
        [
            sys.executable,
            "-m",
            "mlx_lm",
            "server",
            "--model",
            str(small.folder),
            "--port",
            str(port),
        ]
    )
    try:
        for _ in range(60):
            time.sleep(1)
            try:
                urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5)
                break
            except OSError:
                continue
        model = ce.load_model("compatible:default_model", f"http://127.0.0.1:{port}/v1")
        item = {"question": "What is the capital of France?", "answer": "Paris"}
        result = ce.run(
            [item],
            {"a": lambda i, m: m.ask(i["question"]).text},
            model,
            lambda i, o: i["answer"] in o,
            max_tokens=20,
        )
        assert result.frame["correct"].all()
        question = "Is the sky blue? Answer Yes or No."
        assert model.score(question, ["Yes", "No"]) == pytest.approx(
            small.score(question, ["Yes", "No"]), abs=0.1
        )
    finally:
        process.kill()
