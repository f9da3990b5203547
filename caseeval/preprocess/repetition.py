"""Edits that remove noise: exact repetition, and spellings that the caller normalizes."""

import re
from collections.abc import Iterator, Mapping

from caseeval.preprocess.clauses import Prompt
from caseeval.preprocess.verdict import Edit

LONGEST = 4  # clauses in a repeated stretch


def repeats(prompt: Prompt) -> Iterator[Edit]:
    """Drop a clause or sentence that only repeats the one before it. A repeat further away may be a new step."""
    clauses = prompt.clauses
    if len(clauses) < 2:
        return
    texts = [" ".join(prompt.text[c.tokens[0].start : c.tokens[-1].end].split()) for c in clauses]
    at = 1
    while at < len(texts):
        for size in range(1, min(LONGEST, at, len(texts) - at) + 1):
            again = clauses[at : at + size]
            same = all(
                a[:1].lower() + a[1:] == b[:1].lower() + b[1:]
                for a, b in zip(texts[at - size : at], texts[at : at + size], strict=True)
            )
            tokens = [token for clause in again for token in clause.tokens] if same else []
            # Single words and numbers repeat in lists, and "then" makes a repeat a second step.
            if (
                len(tokens) > 1
                and not any(t.told or "sequence" in t.tags for t in tokens)
                and "number" not in tokens[0].tags
            ):
                start = clauses[at - 1].tokens[-1].end
                yield Edit(start, prompt.text[start : tokens[-1].end], "")
                at += size - 1
                break
        at += 1


def normalized(prompt: Prompt, normalizations: Mapping[str, str]) -> Iterator[Edit]:
    """Whole words in any letter case, the longest first. Quotations, paths and addresses are left alone."""
    table = {old.lower(): new for old, new in normalizations.items() if old}
    pattern = "|".join(map(re.escape, sorted(table, key=len, reverse=True)))
    literal = [t for t in prompt.tokens if t.told == "quote" or t.tags.keys() & {"path", "address"}]
    kept = {
        at
        for token in literal
        if token.text.rstrip(".") not in {key.rstrip(".") for key in table} or token.told
        for at in range(token.start, token.end)
    }
    for match in (
        re.finditer(rf"(?<!\w)(?:{pattern})(?!\w)", prompt.text, re.IGNORECASE) if table else ()
    ):
        if match.start() not in kept:
            yield Edit(match.start(), match[0], table.get(match[0].lower(), match[0]))
