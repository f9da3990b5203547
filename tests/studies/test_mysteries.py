import json
from pathlib import Path

import pytest
from loopback import message
from scipy import stats
from support import cli, write

import caseeval as ce
from caseeval.studies import mysteries
from caseeval.studies.mysteries.answers import parse_choice

CHOICES = ["Ed", "Ed’s Husky", "Ed's mother", "Sandra O’Malley"]


@pytest.mark.parametrize(
    ("text", "index"),
    [
        ("ANSWER: Ed", 0),
        ("ANSWER: Ed's Husky", 1),
        ("**Answer:** ed’s mother.", 2),
        ("Sandra O'Malley", 3),
        ("ANSWER: (B)", 1),
        ("ANSWER: 3", 2),
        ("C", 2),
        ("The answer is B. Ed’s Husky", 1),
        ("Answer:\nAnswer: B", 1),
        ("ANSWER: Ed\nHm, the paws.\nANSWER: Ed's Husky", 1),
        ("ANSWER: A. No wait, it's D.", 3),
        ("Answer: Ed. Actually, Ed's mother.", 2),
        ("Answer: Sandra O'Malley, not Ed", 3),
        ("Answer: Ed's mother, because Ed was out", 2),
        ("ANSWER: Cannot tell", None),
        ("ANSWER: A guess is all I have", None),
        ("ANSWER: A or B", None),
        ("ANSWER: Ed and Sandra O'Malley", None),
        ("ANSWER: A. Sandra O'Malley", None),
        ("ANSWER: Ed's neighbour", None),
        ("ANSWER: Edward", None),
        ("ANSWER: E", None),
        ("", None),
        ("ANSWER: Ed\n\nSandra O'Malley actually had an alibi, and Ed's mother was away.", 0),
        ("ANSWER: Ed. No, Sandra O'Malley could not have done it.", 0),
        ("ANSWER: Ed\nHe had no answer to C.", 0),
        ("ANSWER: A. I change my answer to C", 2),
        ("I first thought Ed, but actually it's Ed's mother.", 2),
        ("Ed was out. The thief is clearly Ed's Husky, since it was muddy.", 1),
        ("I think Ed’s mother did it.", 2),
        ("B. Ed's Husky", 1),
        ("It's not Ed, it's Ed's Husky.", 1),
        ("It was Ed or Ed's mother.", None),
        ("I cannot tell. Ed has an alibi.", None),
        ("It can't have been Ed.", None),
        ("Ed was in the yard.", None),
        ("I don't think it was Ed.", None),
        ("Ed did it. Ed's mother did it.", None),
    ],
)
def test_answers(text, index):
    assert parse_choice(text, CHOICES) == index


@pytest.mark.parametrize("form", ["{}", "ANSWER: {}", "The answer is {}.\nThat is all."])
def test_a_choices_own_words_are_not_read_as_reasons_or_second_thoughts(form):
    choices = ["Because it rained", "No, he did not", "Wait for help.", "12"]
    assert [parse_choice(form.format(choice), choices) for choice in choices] == [0, 1, 2, 3]


@pytest.mark.parametrize("difficulty", [1, 2, 3])
def test_each_story_has_one_answer_and_no_shortcut(difficulty):
    stories = mysteries.generate(1500, difficulty=difficulty)
    assert all(
        mysteries.solve(story["story"], story["choices"]) == [story["answer"]] for story in stories
    )
    for accuracy in mysteries.heuristics(stories).frame["accuracy"]:
        assert stats.binomtest(round(accuracy * 1500), 1500, 1 / (difficulty + 2)).pvalue > 0.001
    assert (
        stories[:3]
        == mysteries.generate(3, difficulty=difficulty)
        != mysteries.generate(3, 1, difficulty)
    )


def test_what_each_mode_sees():
    write("s.csv", "story,question,choices,answer\nThe vase broke.,Who did it?,Xan|Yul|Zed,yul\n")
    run = mysteries.run_modes(
        ce.Mock("NOTES\nANSWER: A"), mysteries.MAIN_MODES + mysteries.CONTROLS, "s.csv"
    )
    seen = {
        trial.arm: [
            [part for part in ("vase", "Xan", "NOTES") if part in json.dumps(call["request"])]
            for call in trial.calls
        ]
        for trial in run.trials
    }
    assert seen["two-pass"] == [["vase"], ["Xan", "NOTES"]]
    assert seen["two-pass-visible"] == [["vase", "Xan"], ["Xan", "NOTES"]]
    assert (seen["choices-only"], seen["baseline"], seen["single-prompt"]) == (
        [["Xan"]],
        [["vase", "Xan"]],
        [["vase", "Xan"]],
    )
    assert mysteries.position_table(run).frame[
        ["same choice", "same position"]
    ].values.tolist() == [[0, 1]]
    assert list(run.frame["correct"]) == [False] * 5 + [True]


def test_the_api_backend_uses_a_schema_with_the_analysis_first(server):
    def answer(body):
        fields = body["output_config"]["format"]["schema"]["properties"]
        return message(
            [
                {
                    "type": "text",
                    "text": json.dumps({"analysis": "x", "answer": fields["answer"]["enum"][2]}),
                }
            ]
        )

    server.answer = answer
    flags = [
        "--base-url",
        server.url("anthropic"),
        "--limit",
        2,
        "--offset",
        3,
        "--label",
        "m",
        "--verbose",
    ]
    done = cli("mystery", "--mode", "single-prompt", *flags)
    body = server.requests[0]["body"]
    assert (body["model"], list(body["output_config"]["format"]["schema"]["properties"])) == (
        "claude-sonnet-4-6",
        ["analysis", "answer"],
    )
    assert [(trial.item, trial.output["position"]) for trial in ce.load_run("m").trials] == [
        ("s0-d2-004", 3),
        ("s0-d2-005", 3),
    ]
    assert "s0-d2-004 |" in done.stdout and "git clone" in done.stderr


def test_a_local_model_scores_after_its_own_analysis_and_can_be_calibrated(small):
    run = mysteries.run_modes(small, ["single-prompt"], limit=3, difficulty=1, analysis_tokens=4)
    generated, scored = run.trials[0].calls
    assert scored["request"]["messages"] == generated["request"]["messages"]
    assert scored["request"]["prefill"].startswith(
        generated["request"]["prefill"] + generated["reply"]["text"].rstrip()
    )
    assert ce.calibrate(run).measures["raw"]["accuracy"] == run.frame["correct"].mean()
    assert cli("report", run.path).exit_code == 0


def test_a_bigbench_task_keeps_its_canary_and_its_text_stays_out_of_the_report():
    examples = [
        {"input": f"SECRET {n} ran. Who saw Mr. Li?", "target_scores": {"a": 0, "b": 1}}
        for n in range(4)
    ]
    stories, _ = mysteries.load_stories(
        write("task.json", json.dumps({"canary": "GUID", "examples": examples}))
    )
    assert [stories[1][key] for key in ("story", "question", "answer", "canary")] == [
        "SECRET 1 ran.",
        "Who saw Mr. Li?",
        "b",
        "GUID",
    ]
    run = mysteries.run_modes(
        ce.Mock({"Write nothing": "ANSWER: A", "": "SECRET\nANSWER: B"}), dataset="task.json"
    )
    cli("report", run.path, "--output", "page.html")
    assert (
        "gained" in Path("page.html").read_text() and "SECRET" not in Path("page.html").read_text()
    )


def test_minute_mysteries_pair_with_the_recorded_runs(shared):
    run = mysteries.run_modes(
        ce.Mock("ANSWER: B"), ["baseline"], shared / "minute_mysteries/task.json"
    )
    assert run.frame["correct"].sum() == 60
    assert (
        ce.compare(shared / "mystery_runs/mystery-baseline-sonnet.json", run).frame["n"][0] == 203
    )
