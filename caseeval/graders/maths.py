"""Whether two pieces of LaTeX are equal as mathematics, by math-verify.

It runs in a process of its own. Its time limit is a signal, which works on no thread but the main
one, and cannot stop SymPy inside one long operation.
"""

import json
import re
import subprocess
import sys
import threading
from functools import lru_cache

from caseeval.errors import Invalid
from caseeval.graders.answers import Answer, asserted, claim, plainly
from caseeval.graders.numbers import NO_NUMBER, is_same_number, parse_number, written
from caseeval.numerals import Number, decimal, numbers_in

MOST_SECONDS, LONGEST = 5, 1000  # for one answer, and its characters
TOO_SLOW = f"The answer could not be compared with the gold in {MOST_SECONDS} s."
MATHS = r"(?<!\\)\$\$?((?:[^$\\]|\\.)++)\$\$?(?!\d)|\\[(\[]((?:[^\\]|\\[^()\[\]])++)\\[)\]]"
FORMULAS = re.compile(rf"(?:{MATHS})(?:,? ?(?:and |or )?(?:{MATHS}))*+", re.DOTALL)
PROSE = re.compile(r"(?<![\\\w{])[a-zA-Z]{2,} [a-zA-Z]{2,}\b")
UNIT = re.compile(
    r"(?<=[\dπ})])(?:°|\s?(?:\\[, ]\s?)?\\(?:text|mbox|mathrm) ?\{[^{}]*+\}(?:\^\d)?"
    r"|(?: [a-z]{2,})++)\Z"
)
ROOT = re.compile(r"√(\w++|\([^()]*+\))")
QUALIFIED = re.compile(r"\b(?:not|at (?:least|most)|up to|than|or (?:more|less|maybe)|between)\b")
LITERAL = re.compile(r"\d:\d\d|\d_\{?\d")  # a time, or a number in another base
# A line in, a line out. The watchdog ends the process, whatever it is in the middle of.
WORKER = f"""
import faulthandler, json, logging, sys
from latex2sympy2_extended import NormalizationConfig
from math_verify import LatexExtractionConfig, parse, verify

# Its own removal of units takes the last letter of 2ab or 4t.
rules = NormalizationConfig(basic_latex=True, malformed_operators=True, nits=True, boxed="all")
reading = [LatexExtractionConfig(normalization_config=rules)]

def are_equal(*texts):
    boxes = ["\\\\boxed{{%s}}" % own for own in texts]
    parsed = [parse(own, reading, parsing_timeout=None) for own in boxes]
    return verify(*parsed, timeout_seconds=None)

logging.disable()
print(json.dumps(are_equal("x/2", "0.5x")), flush=True)
for line in sys.stdin:
    faulthandler.dump_traceback_later({MOST_SECONDS}, exit=True)
    print(json.dumps(are_equal(*json.loads(line))), flush=True)
    faulthandler.cancel_dump_traceback_later()
"""
_lock = threading.Lock()
_idle: list[subprocess.Popen[str]] = []


def expression(answer: Answer) -> str:
    r"""The mathematics that is marked, or else the reply's last formula or number.

    >>> expression(Answer(r"So $x$ must be $\frac{\pi}{6}$.", False))
    '\\frac{\\pi}{6}'
    """
    if answer.is_boxed:
        return answer.text
    text = asserted(answer.text).replace("**", "").strip()
    said = claim(text) if answer.is_marked else text
    found = [own for own in FORMULAS.finditer(text) if own.start() < len(said)]
    formula = found[0 if answer.is_marked and not found[0].start() else -1] if found else None
    rest = said[formula.end() :] if formula else ""
    goes_on = re.match(r" or | [mb]illion", rest)
    if formula and not goes_on and not (formula.start() and re.search(r"\d", rest)):
        if QUALIFIED.search(text[max(formula.start() - 12, 0) : formula.start()]):
            raise Invalid(NO_NUMBER)
        bare = re.sub(MATHS, lambda own: own[1] or own[2], formula[0], flags=re.DOTALL)
        return bare.strip(" \n.")
    stated = UNIT.sub("", said.rpartition(" is ")[2].strip(" .$"))
    is_prose = re.search(r"\d", said) and (
        formula or PROSE.search(stated) or re.search(r"\n|[a-z]{3} [\d$]", stated)
    )
    if is_prose or (decimal(plainly(stated)) is not None and "," not in stated):
        return written(parse_number(answer)[0]).replace("%", r"\%")
    return stated


@lru_cache(10_000)
def are_equal(gold: str, given: str) -> bool:
    """Raises `Invalid` for a bound in words, or for what takes too long."""
    its, own = (re.sub(r"[\s{}]", "", plainly(each)) for each in (gold, given))
    if gold.split() == given.split() or (its.isalpha() and its.lower() == own.lower()):
        return True
    if len(given) > LONGEST + len(gold) or (QUALIFIED.search(given) and not QUALIFIED.search(gold)):
        raise Invalid(NO_NUMBER)
    # math-verify takes a time for a ratio and a set for a pair, and rounds to six places.
    if LITERAL.search(gold):
        return own.lower().replace(".", "") in (its.lower().replace(".", ""), its.partition("_")[0])
    numbers = [_as_number(each) for each in (gold, given)]
    are_apart = numbers[0] and numbers[1] and not is_same_number(numbers[0], numbers[1])
    if are_apart or (its.startswith("(") and "\\{" in given[:7]):
        return False
    with _lock:
        worker = _idle.pop() if _idle else _started()
        assert worker.stdin and worker.stdout
        print(json.dumps([_as_latex(gold), _as_latex(given)]), file=worker.stdin, flush=True)
        if not (verdict := worker.stdout.readline()):
            worker.communicate()
            raise Invalid(TOO_SLOW)
        _idle.append(worker)
    return bool(json.loads(verdict))


def _as_latex(text: str) -> str:
    text = UNIT.sub("", text if "\\" in text or text.isascii() else plainly(text))
    return ROOT.sub(r"\\sqrt{\1}", text).replace("π", r"\pi ")


def _as_number(latex: str) -> Number | None:
    text = plainly(latex)
    return None if "," in text or decimal(text) is None else numbers_in(text)[0]


def _started() -> subprocess.Popen[str]:
    """In its own session, so that Ctrl-C does not look like a slow answer. It ends with ours."""
    pipe, command = subprocess.PIPE, [sys.executable, "-P", "-W", "ignore", "-c", WORKER]
    worker = subprocess.Popen(
        command, text=True, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
    )
    assert worker.stdout
    if worker.stdout.readline().strip() != "true":
        raise RuntimeError(f"math-verify does not work here: {worker.communicate('')[1][-500:]}")
    return worker
