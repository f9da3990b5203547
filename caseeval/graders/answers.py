"""The one reading of a reply: drop its thinking and any run-on, and take its last marked answer.

No pattern here looks far ahead from more than one place, so the time is linear in the reply.
"""

import json
import re
import unicodedata
from collections import deque
from functools import lru_cache
from typing import Any, NamedTuple

from caseeval.errors import Invalid
from caseeval.models.agent import Episode
from caseeval.models.messages import Reply
from caseeval.models.replies import end_of_thinking
from caseeval.numerals import GLUED_CURRENCY, SIGNS, ascii_digits
from caseeval.values import as_text

NO_ANSWER = "The reply gives no answer."
TWO_ANSWERS = "The reply gives more than one answer."
LONGEST_REPLY, LONGEST = 100_000, 16_000  # characters; of a longer reply or answer, both ends count
MOST_MARKERS = 50  # from the end
SHORT = 6  # words, in an answer that is no sentence

BRACED = "[^{}]*+"
for _ in range(6):  # levels of braces inside a command's argument
    BRACED = rf"(?:[^{{}}]++|\{{{BRACED}\}})*+"
STYLE = (
    rf"\\(?:text\w{{0,6}}|math(?:bf|it|rm|tt|sf|bb)|emph|mbox|bm|boxed|underline) ?\{{({BRACED})\}}"
)

# Each is a pattern and what it becomes. These come first, or 3*4 and 2½ would be joined.
KEPT_APART = [
    (r"[⁰¹²³⁴-⁹⁻]++", r"^\g<0>"),
    (r"(?<=\d)(?=[¼-¾⅐-⅞])", " "),
    (r"(?<=[\d)])\*\*(?=\d)", "^"),
    (r"(?<=[\d)])(?:\*| \* )(?=[\d($-])", " × "),
    (r"(?<=\d)(?:\{,\}|,\\! ?|\\,|[_\u2009\u202f])(?=\d{3}(?!\d))", ","),
    (r"\\\$", "¤"),  # so that it closes no $...$
]
DRESSING = [
    *[(STYLE, r"\1")] * 3,  # as in \mathbf{\text{\emph{D}}}
    (r"(?i)<(b|i|u|em|strong|code|mark|p|span)>([^<]*+)</\1>", r"\2"),
    (r"(?m)^ *+```\w*+ *+$|~~[^~\n]++~~|[\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]", ""),
    (r"\\[ ,;:]|\\q?quad\b|~(?=[a-zA-Z])", " "),
    (r"(?<!\$)\$\$(?!\$)|\\[()\[\]!]|\\(?:left|right|displaystyle)\b|\\(?=[%{}])", ""),
    (r"[*`]|(?<!\w)_++|(?<=[^\W_])_++(?![\w{])", ""),
    (r"\$ ?([^$\n]+?) ?\$(?!\d)", r"\1"),  # and not "$5 or $10"
    (GLUED_CURRENCY, r"\1 "),
    (r"\{([,.])\}", r"\1"),
    (r"\\[dtc]frac", r"\\frac"),
    (r"(?<=\d) ?(?=\\frac)", " "),
    (r"\\frac ?(?:\{ ?(-?[\d.,]++) ?\}|(\d)) ?(?:\{ ?(-?[\d.,]++) ?\}|(\d))", r"\1\2/\3\4"),
    (r"(?<![\w)] )(?<![\w)])(?:- (?=\d++/)|–(?=[$¤]?\d))", "-"),
    (r"\^ ?\{?\\circ\}?", "°"),
    (r"\^ ?[{(] ?([-+]?\d++) ?[})]", r"^\1"),
    (r"[^\S\n]++", " "),
]
COMMANDS = {
    "×": "times|cdot",
    "÷": "div",
    "≈": "approx",
    "±": "pm",
    "√": "sqrt",
    "π": "pi",
    "≤": "leq?(?:slant)?",
    "≥": "geq?(?:slant)?",
    "≠": "neq?",
}
SPELLINGS = {"’": "'", "‘": "'", "ʼ": "'", "¤": "$", "!=": "≠", "<=": "≤", ">=": "≥"}

PROMPTED_THINKING = re.compile(r"<(thinking|scratchpad)>.*?(?:</\1>|\Z)", re.DOTALL)
END_OF_TURN = re.compile(r"<\|(?:return|end|im_end|eot_id|endoftext|end_of_text)\|>|<end_of_turn>")
QUESTION = re.compile(r"^[*#\[ ]{0,5}(?:Q|Question|Problem|Human|User) ?\d*+(?:\**:|\])", re.M)
PREFACE = re.compile(r"\b(?:let|sure|here|okay)\b|:\Z", re.IGNORECASE)
BOX = rf"\\(?:boxed|fbox)\s?\{{({BRACED})\}}"
GLUE = r"(?:[\s$.,}]|\\[()\[\]]|\\quad|\\text\{|[a-z](?:_\d)?\s?=){0,20}+"
BETWEEN_BOXES = rf"(?:{GLUE}(?:or|and)\b{GLUE}|(?:[ $.,]|\\[()])*+)"
MARKER = re.compile(
    rf"""(?=[\\<aoc#ا答]) (?:
      (?P<boxes> {BOX} (?: {BETWEEN_BOXES} {BOX} )*+ )
    | <(?:final_)?answer> (?P<tagged> (?: [^<]++ | <(?!/?(?:final_)?answer>) )*+ )
    | (?<![^\W_]) (?<!this[ ]) (?: answer | ans(?=:) | (?<=correct[ ]) (?:option|choice) ) [*_"']*+
      (?:[ ]to[ ](?:the|this|your)[ ]\w++)?
      (?: [ ]?[:\uff1a=] | [ ][-–—][ ] | (?:[ ](?:is|should[ ]be|must[ ]be)|(?<=')s)\b [*]*+:? )
      (?![ ](?:correct|consistent|reasonable|[a-z]{{2,}}ed[ ](?:by|in|on|from|to|using))\b)
    | (?: (?<=final[ ]) | (?<=\#[ ]) | (?<=\*\*) ) answer [*]*+ $
    | ^(?-i:A:)(?![^\n]*+\s++[B-E]:) | (?<!\#)\#{{4}} (?=[ ]?[-$]?[\d.,/]++[ ]*+$)
    | 答案[是为:\uff1a]:?
    | (?:ال[إا]جابة|الجواب) (?:[ ](?:النهائي|الصحيح)ة?)? (?:[ ]?:|[ ]ه[يو]\b[ ]?:?)
    )""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
# Before a marker, these make it no answer: "If the answer is 5", "a common wrong answer is 5".
SUPPOSING = re.compile(
    r"(?:(?:\b(?:if|whether|unless|(?<!i )suppose)|(?:n['’]t|not) (?:think|believe|sure))(?: that)?"
    r" (?:the|my)(?: correct| final)?|\b(?:verify|check|confirm)(?:ing)? (?:the|our|my)|not(?: be)?"
    r"|\b(?:wrong|incorrect|tempting|possible|long)) \W*\Z",
    re.IGNORECASE,
)
RETRACTION = re.compile(
    r"(?=[nwhsoitcalm])\b(?:no,? wait|(?:wait|hmm)\W{1,4}(?:no|that's wrong)|scratch that|or rather"
    r"|on second thoughts?|i meant?(?=[,:]? \S++\W*$)|take that back|correction(?=:)|(?<=\s)oops"
    r"|let me correct that"
    r"|(?<=[.!?]\s)actually(?=,? (?:i think )?(?:it's|it is|no\b|\S++(?: \S++)?\Z))"
    r"|(?<=\? )no(?=[,:])|(?<=— )sorry)\b[\s,.:!—–]*+",
    re.IGNORECASE,
)
REFUSAL = re.compile(
    r"(?:\bi(?:'m| am) (?:not sure|unsure|unable|not able)|\bno idea\b|لا [أا](?:عرف|علم|دري|ستطيع)"
    r"|\b(?:i (?:do not|don't)|(?:i |it )?(?:cannot|can't|couldn't)|impossible to)(?: be)?"
    r" (?:know|answer|determine|tell|say|find|have enough))(?:(?!\bbut\b)[^.\n])*+",
    re.IGNORECASE,
)
APOLOGY = re.compile(r"(?:\W|but|(?:i'm )?sorry|عذرًا|آسف)*+", re.IGNORECASE)
MAYBE = r"(?:maybe|perhaps|possibly|alternatively:?|it (?:could|might) (?:also )?be)"
OR = rf"(?:(?:or |but |(?:al)?though )?{MAYBE}|(?:and/)?or|أو)"
EXPLANATION = re.compile(
    rf"(?!,? {OR} )(?:,? (?:because|since|(?:even |al)?though|whereas|while|despite)\b"
    r"|(?<=\S) [—–] |—|; (?=\S++ \S++ )"
    r"|, (?:as|which|not|but|who|where|depending|i think)\b| is the answer)",
    re.IGNORECASE,
)
SENTENCE_END = re.compile(
    rf"(?:(?<=[.!?؟])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Dr|St|Mt|Jr|vs|Rs)\.)[*]*+\s|\n)\s*+(?!(?i:{OR})\s)"
)
STRING = r'"(?:[^"\\]++|\\.)*+"'
# A backslash that JSON means, or else one of LaTeX's, as in \frac and \times.
BACKSLASH = re.compile(
    r'(\\(?:["\\/]|u[0-9a-fA-F]{4}|n(?!eq\b)|r(?!ight|ho\b)|t(?!imes|ext|heta|frac|an\b)))|\\'
)


class Answer(NamedTuple):
    text: str  # with its markup; all of the reply, if nothing is marked
    is_marked: bool
    is_boxed: bool = False  # so all of it is mathematics


def final_answer(output: Any) -> Answer:
    r"""What an output gives as its answer. Raises `Invalid` if it is empty or unusable.

    >>> final_answer("<think>Is it 6?</think>The answer is 7.\nQ: And 2 + 3?\nA: 5")
    Answer(text='7.', is_marked=True, is_boxed=False)
    """
    text = own_words(output)
    if (field := _answer_field(text)) is not None:
        return _last_marked(field) or Answer(field, True)
    text = RETRACTION.split(re.sub(r"\n\s+\n", "\n\n", _ends(text, LONGEST_REPLY)))[-1]
    return _last_marked(text) or Answer(_ends(text), False)


def own_words(output: Any) -> str:
    """A text, a reply or a plain value as text, less any thinking and run-on."""
    if isinstance(output, Reply) and output.status != "ok":
        raise Invalid(f"The reply was {output.status}.")
    text = without_thinking(as_text(output.text if isinstance(output, Reply | Episode) else output))
    text = END_OF_TURN.split(text, maxsplit=1)[0].replace("\r\n", "\n").strip()
    if not text:
        raise Invalid(NO_ANSWER)
    return _before_run_on(text)


def without_thinking(text: str) -> str:
    return PROMPTED_THINKING.sub("", text[end_of_thinking(text) :]).rpartition("</thinking>")[2]


@lru_cache(256)
def plainly(text: str) -> str:
    r"""The text with no Markdown, LaTeX or HTML, and its numbers in ASCII.

    >>> plainly(r"**$\text{about } \frac{١}{٢}$**")
    'about 1/2'
    """
    text = unicodedata.normalize("NFKC", _replaced(ascii_digits(text), KEPT_APART))
    text = _replaced(text.translate(SIGNS), DRESSING)
    if "\\" in text:
        commands = [(rf"\\(?:{names})(?![a-z])", sign) for sign, names in COMMANDS.items()]
        text = _replaced(text, commands)
    for written, sign in SPELLINGS.items():
        text = text.replace(written, sign)
    return text.strip()


def _replaced(text: str, rules: list[tuple[str, str]]) -> str:
    for pattern, replacement in rules:
        text = re.sub(pattern, replacement, text)
    return text


def asserted(text: str) -> str:
    """A plain text, less what it declines to say. Raises `Invalid` if that is all."""
    kept, refusals = REFUSAL.subn("", text)
    if not kept.strip(" \n.") or (refusals and APOLOGY.fullmatch(kept)):
        raise Invalid(NO_ANSWER)
    return kept


def sentences(text: str) -> list[str]:
    return [sentence for sentence in SENTENCE_END.split(text) if sentence.strip(" .")]


def claim(text: str) -> str:
    """The first sentence of a plain text, without its explanation."""
    return EXPLANATION.split(next(iter(sentences(text)), ""), maxsplit=1)[0]


def with_strict_backslashes(quoted: str) -> str:
    return BACKSLASH.sub(lambda found: found[1] or r"\\", quoted)


def _answer_field(text: str) -> str | None:
    """Of a reply in JSON. Models often break the rest of it, so only this field is parsed."""
    names = ["final[_ ]?answer", "answer"] if "```" in text or text.endswith("}") else []
    if re.match(r"(?:```(?:json)?\s*+)?\{", text):
        names = ["final[_ ]?answer", "answer", "choice", "result", "label"]
    for name in names:
        value = rf"{STRING}|\[[^\[\]]*+\]|[^\s,{{}}\[\]][^,}}\n]*+"
        if found := re.findall(rf'"(?i:{name})"\s*+:\s*+({value})', text, re.DOTALL):
            is_string = re.fullmatch(STRING, last := found[-1], re.DOTALL)
            field = json.loads(with_strict_backslashes(last), strict=False) if is_string else last
            return _ends(field)
    return None


def _before_run_on(text: str) -> str:
    """After examples, a model may answer and then go on to a question of its own."""
    question = QUESTION.search(text)
    if not question or not (own := text[: question.start()]).strip():
        return text
    is_apart = question[0] == "Q:" or (question[0] == "Question:" and own.endswith("\n\n"))
    is_answered = is_apart and (re.search(r"\d", own) or not PREFACE.search(own.strip()))
    return own.strip() if is_answered or _last_marked(_ends(own, LONGEST_REPLY)) else text


def _last_marked(text: str) -> Answer | None:
    for marker in reversed(deque(MARKER.finditer(text), MOST_MARKERS)):
        if SUPPOSING.search(text, max(marker.start() - 50, 0), marker.start()):
            continue
        if marker["boxes"]:
            boxes = dict.fromkeys(map(str.strip, re.findall(BOX, marker["boxes"])))
            marked = (" or " if "or" in re.sub(BOX, "", marker["boxes"]) else ", ").join(boxes)
        else:
            marked = marker["tagged"] or _what_follows(text, marker)
        if marked.strip():
            return Answer(_ends(marked.strip()), True, bool(marker["boxes"]))
    return None


def _what_follows(text: str, marker: re.Match[str]) -> str:
    """To the end of its paragraph. A heading over some working marks nothing."""
    rest = text[marker.end() : marker.end() + LONGEST].lstrip(" \n*")
    first, *others = sentences(rest) or [""]
    is_heading = marker.start() < 3 or re.match(r"[ *]*+\n", text[marker.end() : marker.end() + 9])
    is_prose = len(claim(first).split()) > SHORT // 2 or first.startswith("Let")
    return "" if is_heading and is_prose and "=" in "".join(others) else rest.partition("\n\n")[0]


def _ends(text: str, most: int = LONGEST) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}\n{text[-most // 2 :]}"
