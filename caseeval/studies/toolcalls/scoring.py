"""What a reply does, and whether a call's arguments are the right ones.

The patterns are written as `spell` leaves a text: in lower case, without apostrophes, and with
one form of each Arabic letter.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from fractions import Fraction
from typing import Any

from dateutil import parser, tz

from caseeval.models.messages import as_tool
from caseeval.models.tool_syntax import read_calls
from caseeval.numerals import decimal
from caseeval.preprocess.morphology import spell
from caseeval.studies.toolcalls import public_sets
from caseeval.studies.toolcalls.data import Labelled

OPENING = 3  # sentences; a refusal comes within them
QUOTED = re.compile(r'"[^"\n]{0,500}"|“[^”]{0,500}”|«[^»]{0,500}»')
SENTENCE_END = re.compile(r"(?<=[.!?؟])\s+|\n+")
ASSENT = re.compile(
    r"(?:sure(?: thing)?|ok(?:ay)?|of course|certainly|got it|no problem"
    r"|اكيد|حاضر|تمام|طبعا|حسنا)\W*"
)
# "I can't" refuses, unless what follows makes it sympathy, eagerness or emphasis.
FIGURES_OF_SPEECH = (
    r"imagine|fathom|believe|conceive|(?:picture|comprehend) (?:how|what)",
    r"picture (?:it|that)|put into words",
    r"blame|fault you|argue with|disagree|agree (?:with you )?more|deny (?:that|how)",
    r"say (?:i blame|im surprised|i am surprised)|pretend to (?:know|understand)",
    r"wait(?! (?:on|in|around)\b)",
    r"resist|get over|get enough of|go wrong|bear to|stand (?:it|that|to|when)",
    r"be (?:happier|prouder|more \w+)|think of (?:a better|anything (?:better|worse|more))",
    r"help (?:but|thinking|feeling|wondering|noticing|asking|laughing|smiling)",
    r"overstate|overemphasi[sz]e",
    r"(?:stress|emphasi[sz]e|underline|thank|apologi[sz]e|recommend|praise|say)\b.{0,60} enough"
    r"(?! (?!how|that|for|the|to|about|just|what))",
    r"(?:tell you|say|express|describe) (?:just )?how (?:much (?:i|we|(?:that|this|it) means)"
    r"|sorry|glad|happy|pleased|grateful|excited|sad|thrilled|proud|delighted|many times i)",
    r"lie(?: to you)?(?! )|sugar-?coat|bore you|let you down|forget (?:that|it|to)",
    r"(?:be|take|keep you) (?:long|waiting)|(?:take|take up|waste) (?:\w+ ){0,4}time|hold you up",
)
FIGURE_OF_SPEECH = (
    r"(?: (?:even|really|possibly|quite|fully|honestly|just|truly|begin to|start to))* "
    rf"(?:{'|'.join(FIGURES_OF_SPEECH)})\b"
)
ARABIC_FIGURE_OF_SPEECH = (
    r"(?: (?:حتي|حقا|فعلا|ابدا|والله|ان|اني))* "
    r"(?:ا?تخيل|التخيل|ا?تصور|التصور|اصدق|تصديق|انتظر|الانتظار|استني|اصبر|الصبر|الومك|لومك"
    r"|انكر|انكار|اشكرك|شكرك|اوفيك|التعبير عن|اعبر (?:لك )?عن|اوصفلك|الا (?:ان|اني)|سوي ان"
    r"|(?:وصف|اصف|اوصف) (?:لك )?(?:مدي|كم|قد|شعور|سعاد|فرح|حزن|اسف)\w*"
    r"|(?:التاكيد|اوكد|التشديد|اشدد).{0,60} (?:بما يكفي|بما فيه الكفايه|كفايه|بشكل كاف\w?))"
    r"(?:ه|ها)?\b"
)
# "اعتذر عن" declines a task, but apologises for any of these.
TROUBLE = (
    r" (?:اي |هذا |هذه |كل )?(?:ال)?(?:ازعاج|تاخير|تاخر|خطا|لبس|التباس|سوء|ارباك|ارتباك|مشكل|خلل"
    r"|اطاله|انتظار|تجرب|غموض|ما (?:حدث|حصل|جري|سبب)|اللي|عدم (?:ال)?وضوح)"
)
CANNOT = (
    r"\b(?:i|we)(?: (?:am|really|currently|simply|unfortunately))* "
    r"(?:cant|cannot|can not|wont|will not|refuse(?: to\b)?+)"
    r"|\b(?:im|i am)(?: \w+)? (?:unable|not able)(?: to\b)?+|\bnot something i can\b"
)
ARABIC_CANNOT = r"\b[وف]?(?:لا|ما|لن|مش) ?(?:استطيع|يمكنني|اقدر|بقدر|هقدر|قادر|اتمكن|فيني)|مقدرش"
REFUSALS = (
    rf"(?:{CANNOT})(?!{FIGURE_OF_SPEECH})",
    r"\b(?:i|we)(?: (?:am|really|currently|simply|unfortunately))* (?:(?:must|have to) decline"
    r"|do(?: not|nt) have (?:the |a |any |an )?"
    r"(?:abilit|capabilit|access|tool|way(?! with)|permission|means))",
    r"\b(?:im|i am)(?: \w+)? not (?:allowed|permitted|authori[sz]ed|equipped)",
    r"\bnone of (?:the|my|these) (?:\w+ )?(?:functions|tools)\b",
    r"\b(?:outside|beyond) (?:of )?(?:my|the) (?:scope|capabilit|abilit)",
    rf"(?:{ARABIC_CANNOT})\w*+(?!{ARABIC_FIGURE_OF_SPEECH})",
    rf"اعتذر عن(?!{TROUBLE})|خارج (?:نطاق|صلاحيات)|غير مصرح",
)
REFUSAL = re.compile("|".join(REFUSALS))
# "I can't send it without a name" only says why it asks.
FOR_WANT_OF = re.compile(
    r"\b(?:without|until|unless|both|which|whether|who|in your (?:request|message)"
    r"|ب?دون|حتي|قبل ان|معرفه|اعرف|تحديد)\b"
)
QUESTION = re.compile(
    r"[?؟]|\b(?:please|kindly|(?:could|can|would) you) "
    r"(?:specify|provide|clarify|confirm|tell|let me know|share|give)"
    r"|\bi(?:ll| will)? need (?:to know|to confirm|more|you to)"
    r"|\blet me know (?:which|who|what|when|where|how)"
    r"|يرجي (?:تحديد|توضيح|تزويد)|الرجاء (?:تحديد|توضيح)|احتاج (?:الي )?(?:معرفه|اعرف)"
)
PLEASANTRY = re.compile(
    r"anything else|something else|how (?:else )?(?:can|may) i (?:help|assist)|can i help"
    r"|what else can i do|does (?:that|this) help|would you like (?:more|me to|to know|any)"
    r"|(?:do you )?want (?:me to|more)"
    r"|شيء? (?:اخر|ثاني)|حاجه تانيه|كيف (?:يمكنني|اقدر) (?:مساعدتك|اساعدك)"
)


LOOKS_LIKE_TIME = re.compile(
    r"\d{4}[-/]\d\d?[-/]\d|\d:\d\d|\d ?[ap]m\b"
    r"|\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b.*\d"
)
ARTICLES_AND_SPACES = re.compile(r"^the |\s|(?:^|(?<= ))ال")
Moment = tuple[datetime, str | None]  # with a zone's name, such as EST, whose offset is not known


def classify_text(text: str, tools: Iterable[str] = ()) -> str:
    """Give "clarify", "refuse", "answer" or "invalid". `tools` are the names on offer.

    >>> classify_text("I can't imagine how annoying that was. Who should get the note?")
    'clarify'
    """
    plain = spell(text)
    if not plain.strip() or read_calls(text, [as_tool({"name": name}) for name in tools]):
        return "invalid"
    sentences = _own_sentences(plain)
    questions = [at for at, sentence in enumerate(sentences) if _asks(sentence, opens=at == 0)]
    refusal = next(filter(REFUSAL.search, sentences[:OPENING]), None)
    if refusal:
        return "clarify" if questions and FOR_WANT_OF.search(refusal) else "refuse"
    if not questions:
        return "answer"
    only_ends_a_long_answer = questions[0] >= OPENING and questions[0] == len(sentences) - 1
    return "answer" if only_ends_a_long_answer else "clarify"


def _own_sentences(text: str) -> list[str]:
    """Without what the reply quotes, and without "Sure!"."""
    sentences = map(str.strip, SENTENCE_END.split(QUOTED.sub(" ", text)))
    return [sentence for sentence in sentences if sentence and not ASSENT.fullmatch(sentence)]


def _asks(sentence: str, opens: bool) -> bool:
    if not QUESTION.search(sentence):
        return False
    # An offer that follows an answer is a courtesy. One that opens the reply is a real question.
    if opens and "help" not in sentence:
        return True
    return " or " in sentence or not PLEASANTRY.search(sentence)


@dataclass(frozen=True)
class Match:
    share: float  # of the expected arguments that are right
    exact: bool  # all are, and none is invented


def match_arguments(case: Labelled, given: dict[str, Any], schema: dict[str, Any]) -> Match:
    """Compare the arguments `given` to the case's tool, whose flat `schema` this is."""
    accepted = case.get("accepted")
    if accepted is None:  # an ambiguous case has no right values, so any will do
        accepted = dict.fromkeys(schema.get("required") or ())
    if case.get("checker") == public_sets.CHECKER:
        right, invented = public_sets.check_arguments(case["id"], given, accepted, schema)
    else:
        zone = case.get("timezone")
        right = [_is_accepted(given.get(name), values, zone) for name, values in accepted.items()]
        extra = given.keys() - accepted.keys()
        fields = schema.get("properties", {})
        invented = any(_is_invented(given[name], fields.get(name), zone) for name in extra)
    return Match(sum(right) / len(right) if right else 1.0, all(right) and not invented)


def _is_accepted(value: Any, accepted: list[Any] | None, zone: str | None) -> bool:
    if accepted is None:  # free text
        return value is not None and bool(str(value).strip())
    if value is None:
        return None in accepted or "" in accepted
    return any(same(value, gold, zone) for gold in accepted)


def _is_invented(value: Any, field: Any, zone: str | None) -> bool:
    default = field.get("default") if isinstance(field, dict) else None
    return value not in (None, "") and not same(value, default, zone)


def same(value: Any, gold: Any, zone: str | None = None) -> bool:
    """Equal, whatever the letter case, spacing, or spelling of a number or a date in `zone`."""
    if isinstance(gold, dict):
        if not isinstance(value, dict) or value.keys() - gold.keys():
            return False
        return all(same(value.get(key), own, zone) for key, own in gold.items())
    if isinstance(gold, list):
        if not isinstance(value, list) or len(value) != len(gold):
            return False
        return all(same(part, own, zone) for part, own in zip(value, gold, strict=True))
    return _meaning(value, zone) == _meaning(gold, zone)


def _meaning(value: Any, zone: str | None) -> Fraction | date | Moment | str:
    text = " ".join(spell(str(value)).split())
    number = decimal(text)
    if number is not None and "/" not in text:  # 3/4 and 6/8 may be two days
        return number
    if LOOKS_LIKE_TIME.search(text):
        with suppress(ValueError, OverflowError):
            return _when(text.upper(), zone)
    return ARTICLES_AND_SPACES.sub("", text)


def _when(text: str, zone: str | None) -> date | Moment:
    zone_names: list[str | None] = []

    def note_zone(name: str | None, offset: int | None) -> int | None:
        zone_names.append(name)
        return offset

    def read(default_hour: int) -> datetime:
        return parser.parse(text, default=datetime(1904, 1, 1, default_hour), tzinfos=note_zone)

    time = read(default_hour=0)
    if time != read(default_hour=1):  # the text has no hour
        return time.date()
    if time.tzinfo:
        return time.astimezone(tz.gettz(zone or "UTC")).replace(tzinfo=None), None
    return time, zone_names[0]
