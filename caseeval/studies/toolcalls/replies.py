"""What a reply without a tool call does: clarify, refuse, answer, or fail to make a call."""

import re

from caseeval.preprocess.morphology import spell

BROKEN_CALL = re.compile(
    r"""</?(?:tool_call|function|invoke)|\[tool_calls\]|\{\s*["'](?:name|tool|function)["']\s*:|^\s*\[?[\w.]+\(\w+="""
)
QUOTED = re.compile(r'"[^"\n]{0,500}"|“[^”]{0,500}”|«[^»]{0,500}»|```.{0,5000}?```', re.DOTALL)
# Written without apostrophes, as `spell` leaves the text. An apology alone refuses nothing.
REFUSAL = re.compile(
    r"\b(?:i|we)(?: (?:am|really|currently|simply|unfortunately))* (?:cant|cannot|can not|wont|will not|must decline"
    r"|have to decline|refuse"
    r"|do(?: not|nt) have (?:the |a |any |an )?(?:abilit|capabilit|access|tool|way|permission|means))"
    r"|\b(?:im|i am)(?: \w+)? (?:unable|not able|not allowed|not permitted|not authori[sz]ed|not equipped)"
    r"|\b(?:outside|beyond) (?:of )?(?:my|the) (?:scope|capabilit|abilit)|\bnot something i can\b"
    r"|\b[وف]?(?:لا|ما|لن|مش) ?(?:استطيع|يمكنني|اقدر|بقدر|هقدر|قادر|اتمكن|فيني)"
    r"|مقدرش|خارج (?:نطاق|صلاحيات)|اعتذر عن|غير مصرح"
)
REQUEST = re.compile(
    r"\b(?:please|kindly) (?:specify|provide|clarify|confirm|tell|let me know|share|give)"
    r"|\bi(?:ll| will)? need (?:to know|to confirm|more|you to)|\blet me know (?:which|who|what|when|where|how)"
    r"|يرجي (?:تحديد|توضيح|تزويد)|الرجاء (?:تحديد|توضيح)|احتاج (?:الي )?(?:معرفه|اعرف)"
)
PLEASANTRY = re.compile(
    r"anything else|something else|how (?:else )?(?:can|may) i (?:help|assist)|can i help|does (?:that|this) help"
    r"|would you like (?:more|me to|to know|any)|(?:do you )?want (?:me to|more)"
    r"|شيء? (?:اخر|ثاني)|حاجه تانيه|كيف (?:يمكنني|اقدر) (?:مساعدتك|اساعدك)"
)
FOR_WANT_OF = re.compile(
    r"\b(?:without|until|unless|both|which|whether|who|in your (?:request|message)|ب?دون|حتي|قبل ان|معرفه|اعرف|تحديد)\b"
)
ASSENT = re.compile(
    r"(?:sure(?: thing)?|ok(?:ay)?|of course|certainly|got it|no problem|اكيد|حاضر|تمام|طبعا|حسنا)\W*"
)


def classify_text(text: str) -> str:
    plain = spell(text)
    if not plain.strip() or BROKEN_CALL.search(plain):
        return "invalid"
    sentences = [
        s.strip() for s in re.split(r"(?<=[.!?؟])\s+|\n+", QUOTED.sub(" ", plain)) if s.strip()
    ]
    sentences = [sentence for sentence in sentences if not ASSENT.fullmatch(sentence)]
    asking = [at for at, s in enumerate(sentences) if re.search("[?؟]", s) or REQUEST.search(s)]
    # An offer that follows an answer is a courtesy. One that opens the reply is a real question.
    asking = [
        at
        for at in asking
        if at == 0
        and "help" not in sentences[0]
        or not PLEASANTRY.search(sentences[at])
        or " or " in sentences[at]
    ]
    refusals = [s for s in sentences[:3] if REFUSAL.search(s)]
    if refusals:  # "I can't send it without a name. Who is it for?" asks
        return "clarify" if asking and FOR_WANT_OF.search(refusals[0]) else "refuse"
    return "clarify" if asking and (asking[0] < 3 or len(sentences) - asking[0] > 1) else "answer"
