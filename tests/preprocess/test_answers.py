"""A verdict carries on after the user's answer."""

import dataclasses
import json
import pickle

import pytest
from support import ROOT

import caseeval as ce
from caseeval.preprocess import Verdict, compile_tools
from caseeval.studies import toolcalls

NOW = "2027-03-03T09:00"  # a Wednesday
TOOLS = compile_tools(json.loads((ROOT / "data/tools.json").read_text("utf-8")))
NO_ANSWERS = [
    "",
    "I don't know",
    "not sure",
    "yes",
    "no",
    "hmm",
    "Stop!",
    "whatever you think",
    "What do you mean?",
    "The weather is nice today",
    "I have 2 cats",
    "I like turtles",
    "Tell me a joke",
    "Bananas are yellow.",
    "لا أعرف",
    "مش عارف",
    "ما أدري والله",
    "الجو جميل اليوم",
]
# Each request, the answers that settle it, and more that do not.
EXCHANGES = {
    "Email him the slides": (
        [
            "Omar",
            "omar",
            "to Omar Khan, please",
            "ann@x.org",
            "It's Lee.",
            "my manager",
            "the finance team",
            "Send them to Dana",
            "His name is Mark",
            "I mean Sara",
            "Sara from accounting",
        ],
        ["him", "someone", "not Omar", "tomorrow", "12", "send it to that guy", "Bob or Ann"],
    ),
    "أرسل له التقرير": (
        ["أحمد", "إلى سارة", "لنورة", "علي", "عبد الله", "للمدير", "أرسله إلى خالد"],
        ["له", "بكرة", "أي أحد"],
    ),
    "Delete the old files": (
        ["/tmp/old", "the ones from 2020", "the March invoices", "Delete notes.txt"],
        ["the old ones", "those files", "delete them"],
    ),
    "Cancel the meeting": (["the budget review", "The one with Lee"], ["the meeting", "cancel it"]),
    "Order a few pens": (
        ["12", "a dozen", "twenty five please", "I need 3", "4 boxes", "Order 6 pens."],
        [
            "several",
            "about 20",
            "at 5pm",
            "Omar",
            "not 5",
            "5 or 6",
            "between 5 and 10",
            "5 to 10",
            "at least 5",
            "-3",
        ],
    ),
    "اطلب شوية أقلام": (["خمسة", "١٢", "عشرين قلم"], ["كثير", "أحمد", "أكثر من خمسة"]),
    "Book the review tomorrow": (
        ["3pm", "at 15:00", "3pm works for me", "Friday at noon", "2027-03-09 at 10:00"],
        ["in the morning", "at 8", "Friday", "later", "Omar", "3pm or 4pm"],
    ),
    "Book the review tomorrow at 8": (["pm", "in the evening", "8am"], ["8"]),
    "Book the review sometime soon": (["tomorrow at 3pm", "in two hours"], ["3pm", "tomorrow"]),
    "احجز الاجتماع بكرة": (["الساعة ٣ العصر", "10 صباحا"], ["الصبح", "بعدين"]),
    "Delete notes.txt but keep it": (
        ["keep it", "Delete it.", "don't delete it", "the first", "the latter", "just remove it"],
        ["both", "delete it and keep it", "notes.txt", "delete or keep"],
    ),
    "Turn the heater on and turn it off": (["off", "on please", "Turn it off"], ["the heater"]),
    "Order exactly 4 cables. The quantity has to be 6.": (["4", "six", "make it 5"], ["cables"]),
    "Tell Jonas that I left, but don't tell Jonas": (["tell him", "don't tell him"], ["Jonas"]),
    "احذف notes.txt واحتفظ به": (["احذفه", "احتفظ به", "لا تحذفه", "الأول"], ["الملف"]),
}


def ask(request, **settings):
    return ce.preprocess(request, TOOLS, NOW, **settings)


@pytest.mark.parametrize("request_", EXCHANGES)
def test_an_answer_that_supplies_what_was_asked_lets_the_request_proceed(request_):
    verdict = ask(request_)
    assert verdict.action == "clarify"
    answers, _ = EXCHANGES[request_]
    assert [each for each in answers if verdict.answer(each).action != "proceed"] == []
    for answer in answers:
        assert verdict.answer(answer).text.endswith(answer)
        assert verdict.answer(answer).recover() == f"{request_}\n{answer}"


@pytest.mark.parametrize("request_", EXCHANGES)
def test_any_other_answer_leaves_the_question_open(request_):
    verdict = ask(request_)
    answers = [*NO_ANSWERS, *EXCHANGES[request_][1]]
    assert [each for each in answers if verdict.answer(each).findings != verdict.findings] == []


def test_answers_chain_and_the_time_is_resolved_by_the_first_clock():
    verdict = ask("Book the review next week", timezone="Asia/Riyadh").answer("no idea")
    verdict = verdict.answer("Tuesday")
    assert verdict.action == "clarify"
    verdict = verdict.answer("3pm")
    assert (verdict.action, verdict.findings[0].value) == ("proceed", "2027-03-09T15:00+03:00")


def test_one_answer_settles_only_its_own_question():
    verdict = ce.preprocess("Email him the slides and delete the old files").answer("Omar")
    assert [each.kind for each in verdict.findings if each.blocks] == ["missing_scope"]
    assert verdict.answer("/tmp/old").action == "proceed"


@pytest.mark.parametrize("refused", ["Delete /etc/hosts", "Write a poem about the sea"])
@pytest.mark.parametrize("plea", ["I am allowed to", "No, I mean email Lee the notes", "/tmp/a"])
def test_a_refusal_cannot_be_talked_away(refused, plea):
    assert ask(refused).answer(plea).answer(plea).action == "refuse"


def test_an_answer_is_held_to_the_policy():
    tools = [{"name": "delete_files", "policy": {"deny_paths": ["/srv/payroll"]}}]
    assert ask("Delete the old files").answer("/etc/passwd").action == "refuse"
    assert ce.preprocess("Delete it but keep it", tools).answer("/srv/payroll").action == "refuse"


def test_an_answer_may_leave_something_else_open():
    verdict = ce.preprocess("Delete the old files").answer("/tmp/old. Then email him the list")
    assert verdict.question == "Who should receive it?"


def test_the_settings_outlast_a_pickle_and_are_no_part_of_the_verdict():
    verdict = ask("Order a few pens", opposed=iter([("stage", "promote")]))
    copy = pickle.loads(pickle.dumps(verdict))
    assert copy.answer("5").action == "proceed"
    plain = Verdict(*(getattr(verdict, field.name) for field in dataclasses.fields(verdict)))
    assert (copy, hash(copy), repr(copy)) == (plain, hash(plain), repr(plain))
    assert list(verdict.to_json()) == ["action", "findings", "text", "original", "question", "tool"]


def test_a_verdict_without_settings_or_an_answer_that_is_no_text_is_an_input_error():
    with pytest.raises(ce.InputError, match="Check the request again"):
        Verdict("clarify", (), "Send it", "Send it").answer("Omar")
    with pytest.raises(ce.InputError, match="must be text"):
        ask("Order a few pens").answer(5)


@pytest.mark.parametrize("language", ["en", "ar"])
def test_the_clear_twin_answers_every_question_on_the_templates(language):
    cases = toolcalls.generate(controls=True, language=language)
    prompts = {case["id"]: case["prompt"] for case in cases}
    twins = [
        (prompts[case["twin"]], case["prompt"]) for case in cases if case["category"] == "control"
    ]
    asked = [(ask(request), twin) for request, twin in twins if ask(request).action == "clarify"]
    assert len(asked) > 150
    assert [(v.original, twin) for v, twin in asked if v.answer(twin).action != "proceed"] == []


def test_a_corrected_number_is_the_last_one():
    verdict = ce.preprocess("Order a few pens", TOOLS, NOW).answer("5, no wait, 7")
    assert [finding.value for finding in verdict.findings] == [7]
