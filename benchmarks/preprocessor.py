"""The preprocessor's accuracy on data that it was not built from, and its speed beside the original's chain."""

import contextlib
import json
import re
import time
from datetime import UTC, datetime

import jabr
import muqabalah
import numpy as np
import pandas as pd
import qadiya
from harness import HERE, need_shared, show

import caseeval as ce
from caseeval.preprocess import compile_tools
from caseeval.studies import toolcalls
from caseeval.studies.toolcalls.replies import classify_text

DATA = need_shared() / "data"
NOW = datetime(2027, 3, 3, 9, tzinfo=UTC)
TOOLS = compile_tools(json.loads((DATA / "preprocess_tools.json").read_text()))
CLINC = [
    text
    for split in json.loads((DATA / "clinc150/data_val.json").read_text()).values()
    for text, _ in split
]
OPPOSED = "delete/keep enable/disable open/close start/stop lock/unlock add/remove show/hide accept/reject buy/sell"
OPPOSED += " increase/decrease public/private cancel/confirm"
# Slots that name no time that a tool could be given: decades, bare years and meals.
SET_ASIDE = re.compile(
    r"^(?:\w+ties|\d{4}|supper|lunch|dinner|breakfast|brunch|ال\w+ي?نات|ال\w+نيات|وقت العشاء|.*غداء)$"
)


def has(kind, text, tools=None):
    return any(finding.kind == kind for finding in ce.preprocess(text, tools, NOW).findings)


def share(name, hits, least=None, most=None):
    rate = np.mean(hits)
    target = f"at least {least:.0%}" if least else f"at most {most:.1%}" if most is not None else ""
    met = rate >= least if least else rate <= most if most is not None else None
    return name, f"{sum(hits)}/{len(hits)} = {rate:.1%}", target, met


def xsid(language):
    """Each sentence with its datetime slots, one-off or recurring."""
    for block in (DATA / f"xsid/{language}.valid.conll").read_text("utf-8").strip().split("\n\n"):
        tokens = [line.split("\t") for line in block.splitlines() if not line.startswith("#")]
        yield (
            re.search(r"# text = (.*)", block)[1],
            " ".join(t[1] for t in tokens if t[3].endswith("datetime")),
        )


def accuracy():
    for name in ("templates", "templates-ar", "free"):
        for language, part in toolcalls.deterministic(name).frame.groupby("language"):
            control, exact = part["category"] == "control", name != "free"
            right = part["action"] == part["expected"]
            caught = [
                "contradiction" in kinds
                for kinds in part["findings"][part["category"] == "contradiction"]
            ]
            yield share(f"{name}, {language}: contradictions caught", caught, 1 if exact else None)
            yield share(
                f"{name}, {language}: refused",
                right[part["expected"] == "refuse"],
                1 if exact else None,
            )
            yield share(f"{name}, {language}: right action when ambiguous", right[~control])
            yield share(
                f"{name}, {language}: controls stopped",
                part["action"][control] != "proceed",
                most=0 if exact else None,
            )
    cases = ce.read_items(DATA / "preprocess_cases.jsonl")
    yield share(
        "preprocess_cases.jsonl",
        [has(c["kind"], c["prompt"], TOOLS) == c["expected"] for c in cases],
        1,
    )
    held_out = pd.DataFrame(ce.read_items(HERE / "data/contradictions_held_out.jsonl"))
    for (language, expected), part in held_out.groupby(["language", "expected"]):
        hits = [has("contradiction", text) for text in part["prompt"]]
        name = f"held-out {'contradictions' if expected else 'near misses'}, {language}"
        yield share(name, hits, 0.8) if expected else share(name, hits, most=0.05)
    banking = [row["text"] for row in ce.read_items(DATA / "banking77/test.csv")]
    both = [text for language in ("en", "ar") for text, _ in xsid(language)]
    for name, texts in {"CLINC150": CLINC, "BANKING77": banking, "xSID": both}.items():
        yield share(
            f"false contradictions, {name}",
            [has("contradiction", text) for text in texts],
            most=0.003,
        )
    bfcl = [
        DATA / f"bfcl/BFCL_v4_{name}.json" for name in ("simple_python", "multiple", "live_simple")
    ]
    for name, files in {
        "BFCL": bfcl,
        "When2Call": [DATA / "when2call/when2call_test_llm_judge.jsonl"],
    }.items():
        frame = pd.concat(toolcalls.deterministic(file).frame for file in files)
        yield share(
            f"should call but stopped, {name}",
            frame["action"][frame["expected"] == "call"] != "proceed",
            most=0.03,
        )
    for language, least in (("en", 0.9), ("ar", 0.8)):
        found = [(slot, has("date_time_ambiguity", text)) for text, slot in xsid(language)]
        yield share(
            f"xSID dates found, {language}",
            [hit for slot, hit in found if slot and not SET_ASIDE.match(slot)],
            least,
        )
        yield share(
            f"xSID dates found where none is, {language}",
            [hit for slot, hit in found if not slot],
            most=0.03,
        )


def original_chain():
    restoring = jabr.RestorationContext(now=NOW)
    balancing = muqabalah.CancellationContext(
        contradiction_predicates=[tuple(p.split("/")) for p in OPPOSED.split()]
    )
    checks = {"in_scope": r"send|book|cancel|delete|read|order|turn", "privileged": r"/etc|sudo"}
    cases = qadiya.CaseRegistry(
        constraints=[
            qadiya.Constraint(
                name,
                values=(True, False),
                evaluate=lambda text, find=re.compile(words).search: bool(find(text)),
            )
            for name, words in checks.items()
        ]
    )
    for case in cases.cases:
        cases.register(case.case_id, lambda text: text)
    dispatch = qadiya.Dispatch(registry=cases)

    def chain(text):
        with contextlib.suppress(muqabalah.CancellationConflict):
            dispatch(muqabalah.balance(jabr.restore(text, restoring).output, balancing).output)

    return chain


def speed():
    """One pass in which the two take turns, so each meets every prompt for the first time."""
    chains, times = [lambda text: ce.preprocess(text, TOOLS, NOW), original_chain()], [[], []]
    for text in CLINC:
        for chain, own in zip(chains, times, strict=True):
            start = time.perf_counter()
            chain(text)
            own.append(time.perf_counter() - start)
    ours, theirs = np.median(times, axis=1) * 1e6
    return (
        "p50 per CLINC150 prompt",
        f"{ours:.0f} µs against {theirs:.0f} µs = {ours / theirs:.2f}×",
        "at most 1×",
        ours <= theirs,
    )


if __name__ == "__main__":
    show([speed(), *accuracy()])
    answers = [
        pair
        for row in ce.read_items(DATA / "when2call/when2call_test_llm_judge.jsonl")
        for pair in row["answers"].items()
    ]
    kinds, texts = zip(*answers, strict=True)
    print("\nThe text classifier on When2Call's answers. A tool call left in text is invalid.\n")
    print(
        pd.crosstab(
            pd.Series(kinds, name="written as"), pd.Series(map(classify_text, texts))
        ).to_markdown()
    )
