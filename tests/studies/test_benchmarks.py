"""lm-eval's tasks, against its own evaluator on a tiny random model; adapters and checkpoints."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from support import ROOT, cli
from tiny_models import Plain, save_tiny

import caseeval as ce
from caseeval.metrics.statistic import Pooled
from caseeval.models.local import LocalModel

lm_eval = pytest.importorskip("lm_eval")
DOCS = [
    {"question": f"What is {at} and {at + 1}?", "choices": [str(at), "no", "not"], "label": at % 3}
    | {"text": f"Text {at} goes on and on. " * (3 + 2 * at), "answer": f"{at}"}
    for at in range(8)
]
ASKED = {"doc_to_text": "Q: {{question}}\nA:", "fewshot_split": "test"}
CONFIGS = {
    "choosing": ASKED
    | {"output_type": "multiple_choice", "doc_to_choice": "choices", "doc_to_target": "label"}
    | {"num_fewshot": 4, "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}]},
    "likely": ASKED | {"output_type": "loglikelihood", "doc_to_target": " {{answer}}"},
    "bare": {"output_type": "multiple_choice", "doc_to_text": "", "doc_to_choice": "choices"}
    | {"doc_to_target": "label", "metric_list": [{"metric": "acc"}], "target_delimiter": ""},
    "rolling": {"output_type": "loglikelihood_rolling", "doc_to_text": "", "doc_to_target": "text"},
    "writing": ASKED
    | {"output_type": "generate_until", "doc_to_target": "answer"}
    | {"generation_kwargs": {"until": ["\n", "e"], "max_gen_toks": 8, "do_sample": False}}
    | {"metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}]}
    | {
        "filter_list": [
            {
                "name": "digit",
                "filter": [
                    {"function": "regex", "regex_pattern": r"(\d)", "fallback": "3"},
                    {"function": "take_first"},
                ],
            }
        ]
    },
}
OURS = [ROOT / "data/tasks/capitals.yaml", ROOT / "data/tasks/sums.yaml"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Its tokenizer adds a start token, and it has a repetition penalty."""
    folder = save_tiny(tmp_path_factory.mktemp("tiny"), max_position_embeddings=80)
    tokenizer = Plain("torch", folder).tokenizer
    tokenizer.bos_token, tokenizer.add_bos_token = "<end>", True
    tokenizer.save_pretrained(folder)
    settings = json.loads((folder / "generation_config.json").read_text())
    (folder / "generation_config.json").write_text(
        json.dumps(settings | {"repetition_penalty": 1.5})
    )
    return folder


def written(name, **changes):
    Path("docs.jsonl").write_text("".join(json.dumps(doc) + "\n" for doc in DOCS))
    files = {"dataset_kwargs": {"data_files": {"test": str(Path("docs.jsonl").absolute())}}}
    config = {"task": name, "dataset_path": "json", "test_split": "test"} | files
    Path(f"{name}.yaml").write_text(json.dumps(config | CONFIGS[name] | changes))
    return f"{name}.yaml"


@pytest.mark.filterwarnings("ignore:Some settings")
@pytest.mark.parametrize("engine", ["torch", "mlx"])
def test_every_kind_of_task_scores_as_in_lm_eval(folder, engine):
    from lm_eval.models.huggingface import HFLM
    from lm_eval.tasks import TaskManager

    run = ce.evaluate(list(map(written, CONFIGS)), ce.load_model(f"{engine}:{folder}"))
    manager = TaskManager(include_path=".", include_defaults=False)
    peer = HFLM(str(folder), dtype="float32", device="cpu")
    found = lm_eval.simple_evaluate(peer, tasks=[*CONFIGS], task_manager=manager, bootstrap_iters=0)
    for name, figures in found["results"].items():
        for key in (own for own in figures if "," in own and "stderr" not in own):
            board = ce.leaderboard(run.where(task=name), metric=key.removesuffix(",none"))
            assert board.frame["mean"].item() == pytest.approx(figures[key], rel=1e-3), key
    for sample, output in zip(
        found["samples"]["bare"], run.where(task="bare").tidy["output"], strict=True
    ):
        assert output["logprobs"] == pytest.approx([own[0][0] for own in sample["resps"]], abs=1e-3)
    texts = [own["resps"][0][0] for own in found["samples"]["writing"]]
    assert list(run.where(task="writing").tidy["output"]) == texts
    assert "lost its start" in run.methods() and "4-shot" in run.methods()
    assert "as they have no correct: rolling" in " ".join(ce.leaderboard(run).notes)


def test_a_sample_keeps_its_examples_and_a_rerun_loads_nothing(folder, monkeypatch):
    path = written("choosing")
    whole, part = ce.task(path), ce.task(path, limit=3, seed=1)
    assert [own["doc_id"] for own in part.items] != [0, 1, 2]
    assert all(part.prompt(item) == whole.prompt(item) for item in part.items)
    first = ce.evaluate(path, f"torch:{folder}")
    monkeypatch.setattr(LocalModel, "_load_engine", None)
    assert ce.evaluate(path, f"torch:{folder}", limit=3).complete and first.complete


@pytest.mark.parametrize(
    ("task", "said"),
    [
        (lambda: "gsm8", 'Did you mean "gsm8k"'),
        (lambda: "humaneval", "executes the model's code"),
        (lambda: written("choosing", metric_list=[{"metric": "mcc"}]), '"mcc" is no mean'),
        (lambda: written("writing", generation_kwargs={"num_beams": 4}), "num_beams"),
        (lambda: written("likely"), "cannot run the task"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_before_any_call(server, task, said):
    with pytest.raises(ce.InputError, match=said):
        ce.evaluate(task(), "anthropic:x", base_url=server.url("anthropic"))
    assert not server.requests


def test_a_hosted_model_writes_and_a_server_gives_likelihoods(server):
    run = ce.evaluate(written("writing"), "openai:x", base_url=server.url("openai"))
    assert run.complete and run.tidy["correct"].sum() == 1  # the filter's fallback

    def echo(body):
        def of(text):
            steps = [None, *[-0.5] * len(text)]
            return {"token_logprobs": steps, "top_logprobs": [{"a": -0.1}] * len(steps)}

        return {"choices": [{"logprobs": of(text)} for text in body["prompt"]], "usage": {}}

    server.answer, model = echo, ce.load_model("vllm:x", server.url("vllm"))
    assert model.loglikelihood("abc", "de")[:2] == (-1.0, False)
    server.answer = lambda body: {"choices": [{"text": "x"}] * 2, "usage": {}}
    with pytest.raises(Exception, match="does not return the prompt's"):
        model.loglikelihood("abc", "de")


def test_a_servers_likelihoods_are_estimated_and_capped_for_every_choice(server):
    def echo(body):
        def of(text):
            count = len(text) // 4
            steps = {"token_logprobs": [None, *[-0.5] * count]}
            return steps | {"top_logprobs": [None, *[{"x": -0.5}] * count]}

        billed.append(sum(len(text) // 4 for text in body["prompt"]))
        usage = {"prompt_tokens": billed[-1], "completion_tokens": 0}
        return {"choices": [{"logprobs": of(text)} for text in body["prompt"]], "usage": usage}

    def arm(item, model):
        return model.loglikelihood(item["text"], [f" word {at}" for at in range(10)])[0].logprob

    billed, server.answer = [], echo
    model = ce.load_model("vllm:x", server.url("vllm"), price=(100, 0))
    go = partial(ce.run, [{"text": f"{at} " * 500} for at in range(4)], {"a": arm}, model)
    [estimate] = go(lambda *_: True, dry_run=True).estimate
    assert len(go(lambda *_: True, max_cost=0.2).unfinished) == 4 and not billed
    assert go(lambda *_: True).complete
    assert estimate["input tokens, about"] == pytest.approx(sum(billed), rel=0.05)


def test_a_field_that_the_first_row_lacks_is_kept():
    docs = [DOCS[0], DOCS[1] | {"hint": "Count."}]
    Path("data/likely").mkdir(parents=True)
    Path("data/likely/test.jsonl").write_text("".join(json.dumps(doc) + "\n" for doc in docs))
    task = ce.task(written("likely", doc_to_text="{{hint or ''}}{{question}}"), data="data")
    assert task.prompt(task.items[1]) == "Count.What is 1 and 2?"


def test_a_choice_among_contexts_shows_its_whole_gold_and_takes_no_text():
    changes = {"doc_to_text": "label", "doc_to_target": "question", "num_fewshot": 0}
    task = ce.task(written("choosing", **changes))
    assert task.items[1]["task_target"] == "no What is 1 and 2?"
    with pytest.raises(ce.InputError, match="loglikelihood"):
        task.grade(task.items[1], "no")


def adapted(folder, seed):
    import peft

    torch.manual_seed(seed)
    config = peft.LoraConfig(r=2, target_modules=["q_proj", "down_proj"], init_lora_weights=False)
    return peft.get_peft_model(Plain("torch", folder).model, config)


@pytest.mark.parametrize("engine", ["torch", "mlx"])
def test_an_adapter_equals_its_merged_weights(folder, engine):
    tuned = adapted(folder, 0)
    tuned.save_pretrained("lora")
    shutil.copytree(folder, "both")
    shutil.copytree("lora", "both", dirs_exist_ok=True)
    tuned.merge_and_unload().save_pretrained(shutil.copytree(folder, "merged"))

    def found(name, **settings):
        return ce.load_model(f"{engine}:{name}", **settings).loglikelihood("Once", " upon").logprob

    merged = Plain("torch", "merged").logprob("<end>Once", " upon")
    assert abs(found(folder) - merged) > 0.05
    assert [found(folder, adapter="lora"), found("lora"), found("both")] == pytest.approx(
        [merged] * 3, abs=1e-3
    )


def test_checkpoints_make_a_curve(folder):
    for seed, step in ((0, 20), (0, 100), (1, 20), (1, 100)):
        adapted(folder, seed + step).save_pretrained(f"out/seed{seed}/checkpoint-{step}")
    models = ce.checkpoints("out", "torch")
    assert [model.factors["step"] for model in models] == [20, 100, 20, 100]
    run = ce.evaluate(OURS, [f"torch:{folder}", *models], limit=6, data=ROOT / "data/tasks")
    assert not any(model._owner.answerer for model in models)
    data = ce.leaderboard(run).curve("step").data
    assert (data["series"].nunique(), set(data["group"])) == (3, {"capitals", "sums"})
    assert "Against step" in ce.write_report(run).read_text()


def test_the_command(folder):
    done = cli(
        "eval", OURS[0], "--model", f"torch:{folder}", "--data", ROOT / "data/tasks", "--limit", 4
    )
    assert done.exit_code == 0 and "accuracy" in done.stdout.lower()


def test_a_small_steady_gain_in_perplexity_is_found_and_an_empty_text_is_none(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"item": range(62), "bytes": 1000, "logprob": rng.normal(-900, 100, 62)})
    tuned = rows.assign(logprob=rows["logprob"] + rng.normal(5, 1, 62))
    scores = pd.concat([rows.assign(arm="base"), tuned.assign(arm="tuned")])
    for name in ("bits_per_byte", "byte_perplexity"):
        metric = Pooled(name, lower_is_better=True, low=0)
        assert ce.compare(scores, metric=metric).frame["verdict"][0] == "better"

    path = written("rolling")
    Path("docs.jsonl").write_text('{"text": "ab"}\n{"text": ""}\n')
    run = ce.evaluate(path, f"torch:{save_tiny(tmp_path / 'plain')}")
    assert run.tidy["logprob"][1] == 0 and not ce.leaderboard(run).frame["left_out"].any()


def test_a_task_with_an_alarm_is_scored_on_a_main_thread():
    Path("timed.py").write_text(
        "import signal\n\ndef score(doc, results):\n"
        "    signal.signal(signal.SIGALRM, signal.SIG_DFL)\n"
        "    return {'exact_match': results[0] == doc['answer']}\n"
    )
    path = Path(written("writing", filter_list=None))
    config = json.loads(path.read_text())
    del config["filter_list"]
    path.write_text(yaml.safe_dump(config) + "process_results: !function timed.score\n")
    assert ce.evaluate(path, ce.Mock(lambda _: "3")).tidy["correct"].sum() == 1


def in_a_folder(name, split, docs):
    Path("data", name).mkdir(parents=True)
    Path("data", name, f"{split}.jsonl").write_text("".join(json.dumps(doc) + "\n" for doc in docs))


def test_the_pool_of_examples_never_stands_in_for_the_test_split():
    path = written("choosing", validation_split="validation", fewshot_split="validation")
    in_a_folder("choosing", "validation", DOCS)
    assert len(ce.task(path, shots=0, data="data").items) == len(DOCS)
    with pytest.raises(ce.InputError, match=r"needs choosing/test\.jsonl"):
        ce.task(path, data="data")


def test_choices_are_shuffled_as_lm_eval_shuffles_those_of_a_file():
    wrong = {f"Incorrect Answer {at}": f"wrong {at}" for at in (1, 2, 3)}
    docs = [{"Question": f"Why {at}?", "Correct Answer": "right"} | wrong for at in range(7)]
    in_a_folder("gpqa_main_zeroshot", "train", docs)
    items = ce.task("gpqa_main_zeroshot", data="data").items
    assert "".join(item["task_target"].strip("()") for item in items) == "DCDCCAC"


def test_runs_with_other_shots_are_said_to_differ():
    runs = [ce.evaluate(written("writing"), "mock", shots, label=f"s{shots}") for shots in (0, 2)]
    assert "differ in their shots" in ce.compare(*runs).sentence
