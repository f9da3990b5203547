"""Reading a choice from a reply. All replies are model-written."""

import pytest

from caseeval import Invalid, graders
from caseeval.graders import choices as reader
from caseeval.graders.answers import final_answer
from caseeval.names import match_choice

FAMILY = ["Ed", "Ed’s Husky", "Ed's mother", "Sandra O’Malley"]
SUSPECTS = ["Ann", "Bo", "Cy", "Di"]


def parse_choice(text, choices):
    try:
        return reader.parse_choice(final_answer(text), choices)
    except Invalid:
        return None


@pytest.mark.parametrize(
    ("text", "index"),
    [
        ("ANSWER: Ed", 0),
        ("ANSWER: Ed's Husky", 1),
        ("**Answer:** ed’s mother.", 2),
        ("Sandra O'Malley", 3),
        ("ANSWER: (B)", 1),
        ("ANSWER: <B>", 1),
        ("ANSWER: <B>C</B>", 2),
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
        (" B\n\nQuestion: Which?\nA. x\nB. y\nAnswer: A", 1),
        ("Ed is not tall so the answer is B. Ed's mother was out.", 1),
        ("Answer: B\n\nWhy the others are wrong:\nA: He was out.\nC: So was she.", 1),
        ("Let's look at each possible answer:\n\nA. Out.\nB. In.\n\nSo B is correct.", 1),
        ("Answer: Not B", None),
        ("The answer is A given the mud", 0),
        ("", None),
        ("ANSWER: Ed\n\nSandra O'Malley actually had an alibi, and Ed's mother was away.", 0),
        ("ANSWER: Ed. No, Sandra O'Malley could not have done it.", 0),
        ("ANSWER: Ed\nHe had no answer to C.", 0),
        ("Ed was out. The thief is clearly Ed's Husky, since it was muddy.", 1),
        ("I think Ed’s mother did it.", 2),
        ("B. Ed's Husky", 1),
        ("It's not Ed, it's Ed's Husky.", 1),
        ("It was Ed or Ed's mother.", None),
        ("I cannot tell. Ed has an alibi.", None),
        ("It can't have been Ed.", None),
        ("I don't think it was Ed.", None),
    ],
)
def test_the_last_word_counts_by_name_letter_or_number(text, index):
    assert parse_choice(text, FAMILY) == index


@pytest.mark.parametrize("form", ["{}", "ANSWER: {}", "The answer is {}.\nThat is all."])
def test_a_choices_own_words_are_not_read_as_reasons_or_second_thoughts(form):
    choices = ["Because it rained", "No, he did not", "Wait for help.", "12"]
    assert [parse_choice(form.format(choice), choices) for choice in choices] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "text",
    [
        "ANSWER: $D$",
        "ANSWER: $ D $.",
        "ANSWER: $$D$$",
        "ANSWER:\n$$\nD\n$$",
        r"ANSWER: \(D\)",
        r"ANSWER: \text{D}",
        r"ANSWER: $\textbf{(D)}$",
        r"ANSWER: $\mathrm{D}$, since she had a key",
        r"\boxed{D}",
        r"\boxed{Di}",
        r"\boxed{4}",
        r"$\boxed{\text{D}}$",
        r"\[ \boxed{\mathbf{\text{D. Di}}} \]",
        r"\boxed{\textbf{(D)}\ \text{Di}}",
        r"The final answer is $\boxed{D}$. I hope it is correct.",
        "Ann was out, and Bo is tall.\n\n\\boxed{D}",
        r"Ann was not there. So \boxed{D} is my pick.",
        r"\boxed{A}. No wait, \boxed{D}",
        r"\text{Answer: } D",
        "$D$",
        "**ANSWER**: __D__",
        "ANSWER: _Di_",
        "ANSWER: `D`",
        "ANSWER: <D>",
        "ANSWER: <Di>",
        "ANSWER: [[D]]",
        "ANSWER: 'D'",
        "ANSWER: “D”",
        "ANSWER: <b>D</b>",
        "<answer>D</answer>",
        '{"answer": "D"}',
        "ANSWER\uff1a\uff24",
    ],
)
def test_markup_around_a_choice_is_ignored(text):
    assert parse_choice(text, SUSPECTS) == 3


@pytest.mark.parametrize(
    "text",
    [
        "The answer is Ann, although Cy had a motive.",
        "The answer is Ann even though Cy had a motive.",
        "The answer is Ann, though I first thought it was Cy.",
        "The answer is Ann, although Bo, Cy, and Di had motives.",
        "The answer is Ann, but Cy had a motive too.",
        "The answer is Ann, and Cy had an alibi.",
        "The answer is Ann, while Cy was only a witness.",
        "The answer is Ann, whereas Cy and Bo were away.",
        "The answer is Ann, who framed Cy.",
        "The answer is Ann, as Cy was away.",
        "The answer is Ann despite the case against Cy.",
        "The answer is Ann (Cy was away).",
        "The answer is Ann; Cy was away.",
        "The answer is Ann; the victim was Cy.",
        "The answer is Ann — Cy only found the body.",
        "The answer is Ann. Cy was away. Bo is too tall.",
        "The answer is Ann. However, Cy had a motive.",
        "The answer is Ann, with Cy a distant second.",
        "The answer is Ann, but I don't think Cy did it.",
        "ANSWER: A, although Cy had a motive",
        "ANSWER: A although C had a motive",
        "ANSWER: A, a cook whom Cy saw",
        "ANSWER: (A) Ann, unlike Cy, had a key",
        "Although Cy had a motive, the answer is Ann.",
        "Ann did it, though Cy had a motive.",
        "It was Ann, although Cy didn't have an alibi.",
        "The thief is Ann, but Cy didn't mind.",
        "The thief is: Ann",
        "Ann, not Cy.",
        "Ann, although Cy had a motive.",
    ],
)
def test_a_name_in_an_aside_is_no_second_answer(text):
    assert parse_choice(text, SUSPECTS) == 0


@pytest.mark.parametrize(
    "text",
    [
        "The answer is Ann or Cy.",
        "The answer is Ann and Cy.",
        "The answer is Ann, Cy.",
        "The answer is Ann/Cy.",
        "The answer is Ann & Cy.",
        "The answer is either Ann or Cy, although Bo had a motive.",
        "The answer is Ann, or maybe Cy.",
        "The answer is Ann (or Cy).",
        "The answer is Ann. Or Cy.",
        "The answer is Ann, possibly Cy.",
        "The answer is Ann, and Cy too.",
        "The answer is Ann as well as Cy.",
        "The answer is Ann, or Cy if the clock was slow.",
        "The answer is Ann, although it could also be Cy.",
        "Answer: Ann is my pick, or Cy.",
        "Answer: Cy was out, so Ann took it.",
        "ANSWER: B, or maybe C",
        "ANSWER: A, B",
        "ANSWER: A/C",
        "ANSWER: A (or C)",
        "ANSWER: $A$ or $C$",
        r"\boxed{A} or \boxed{C}",
        r"\boxed{A, C}",
        r"\boxed{\text{Ann and Cy}}",
        "Ann and Cy did it.",
        "Ann, Cy",
    ],
)
def test_two_answers_are_none(text):
    assert parse_choice(text, SUSPECTS) is None


@pytest.mark.parametrize(
    "text",
    [
        "ANSWER: Nobody, although Cy had a motive.",
        "ANSWER: Cannot tell. Cy has an alibi.",
        "Although Cy had a motive, I cannot tell.",
        "If the clock is right, it was Ann.",
        r"It cannot be \boxed{A}.",
        r"\boxed{}",
        "ANSWER: $E$",
    ],
)
def test_a_name_that_is_only_mentioned_is_no_answer(text):
    assert parse_choice(text, SUSPECTS) is None


@pytest.mark.parametrize(
    ("choices", "text", "index"),
    [
        (["$5", "$10"], "ANSWER: $10", 1),
        (["$5", "$10"], "ANSWER: $5 or $10", None),
        (["$", "$$", "$$$"], "ANSWER: $$", 1),
        (["1.5", "15"], "ANSWER: $15$", 1),
        ([r"$\frac{1}{2}$", r"$\frac{1}{3}$"], r"So \boxed{\frac{1}{3}}", 1),
        (["x2", "x²"], "ANSWER: x²", 1),
        (["Polish", "polish"], "ANSWER: polish", 1),
        (["Polish", "polish"], "ANSWER: POLISH", None),
    ],
)
def test_choices_that_look_like_markup_or_like_each_other_stay_apart(choices, text, index):
    assert parse_choice(text, choices) == index


@pytest.mark.parametrize(
    ("value", "index"),
    [
        ("The Butler", 0),
        ("  the   butler ", 0),
        ("The\u00a0butler", 0),
        ('"The butler"', 0),
        ("“THE BUTLER”", 0),
        ("ed's cook", 1),
        ("Polish", 2),
        ("polish", 3),
        ("POLISH", None),
        ("The butler's son", None),
        ("butler", None),
        ("", None),
    ],
)
def test_an_enum_value_may_differ_in_case_spacing_or_quotes_unless_two_collide(value, index):
    assert match_choice(value, ["The butler", "Ed’s cook", "Polish", "polish"]) == index


@pytest.mark.parametrize(
    ("text", "index"),
    [
        ("If the answer is Ann, then Cy lied. But I can't tell.", None),
        ("I don't think the answer is Ann.", None),
        ("I am not sure that the correct answer is A.", None),
        ("Suppose the answer is Ann. Then the clock is wrong.", None),
        ("Answer: Ann could not have done it", None),
        ("The answer is Cy.\nIf the answer is Ann, the clock is wrong.", 1),
        ("If I had to guess the answer is Ann.", 0),
        ("I suppose the answer is Ann.", 0),
        ("Answer: 【B】", 1),
    ],
)
def test_an_answer_that_is_only_supposed_or_is_denied_is_not_given(text, index):
    assert parse_choice(text, ["Ann", "Cy"]) == index


@pytest.mark.parametrize("letter", ["İ", "\u0131", "\u017f"])
def test_a_choice_that_is_a_letter_of_another_alphabet_is_its_own_text(letter):
    item = {"choices": ["ç", letter], "answer": letter}
    assert graders.choice("answer")(item, f"Answer: {letter}")["correct"] is True
    assert graders.choice("answer")(item, "Answer: ç")["correct"] is False
