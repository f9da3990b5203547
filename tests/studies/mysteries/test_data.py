import json
from pathlib import Path

import pytest
from scipy import stats
from support import cli, write

import caseeval as ce
from caseeval.studies import mysteries


@pytest.mark.parametrize("difficulty", [1, 2, 3])
def test_each_story_has_one_answer_and_no_shortcut(difficulty):
    stories = mysteries.generate(1500, difficulty=difficulty)
    for story in stories:
        assert mysteries.solve(story["story"], story["choices"]) == [story["answer"]]
    for accuracy in mysteries.heuristics(stories).frame["accuracy"]:
        assert stats.binomtest(round(accuracy * 1500), 1500, 1 / (difficulty + 2)).pvalue > 0.001
    assert stories[:3] == mysteries.generate(3, difficulty=difficulty)
    assert stories[:3] != mysteries.generate(3, 1, difficulty)


@pytest.mark.parametrize(
    "row",
    [
        {"story": "It broke.", "question": "Who?", "choices": "Xan|Yul", "answer": "Yul"},
        {"input": "It broke. Who?", "target_scores": {"Xan": 0, "Yul": 1}},
    ],
    ids=["table", "bigbench"],
)
def test_a_story_keeps_every_column_and_none_changes_its_grading(row):
    extra = {"Cluster": "series 2", "year": 1929, "also_right": ["Xan"], "gold": ""}
    path = write("stories.jsonl", json.dumps(row | extra))
    run = mysteries.run_modes(ce.Mock("ANSWER: Xan"), ["baseline"], path)
    story = run.items["1"]
    assert (story["cluster"], story["year"], story["choices"]) == ("series 2", 1929, ["Xan", "Yul"])
    assert row.keys() <= story.keys()
    assert list(run.frame["correct"]) == [False]


def test_a_bigbench_task_keeps_its_canary_and_its_text_stays_out_of_the_report():
    examples = [
        {"input": f"SECRET {n} ran. Who saw Mr. Li?", "target_scores": {"a": 0, "b": 1}}
        for n in range(4)
    ]
    task = write("task.json", json.dumps({"canary": "GUID", "examples": examples}))
    story = mysteries.load_stories(task)[0][1]
    assert (story["story"], story["question"]) == ("SECRET 1 ran.", "Who saw Mr. Li?")
    assert (story["answer"], story["canary"]) == ("b", "GUID")

    model = ce.Mock({"Write nothing": "ANSWER: A", "": "SECRET\nANSWER: B"})
    cli("report", mysteries.run_modes(model, dataset=task).path, "--output", "page.html")
    page = Path("page.html").read_text()
    assert "gained" in page
    assert "SECRET" not in page


def test_minute_mysteries_pair_with_the_recorded_runs(shared):
    task = shared / "minute_mysteries/task.json"
    run = mysteries.run_modes(ce.Mock("ANSWER: B"), ["baseline"], task)
    assert run.frame["correct"].sum() == 60
    recorded = shared / "mystery_runs/mystery-baseline-sonnet.json"
    assert ce.compare(recorded, run).frame["n"][0] == 203
