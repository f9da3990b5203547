"""Write the caller's own knowledge into a prompt: what words mean, and how they are spelled."""

import re
from collections.abc import Iterator, Mapping

from caseeval.preprocess.prompt import Prompt
from caseeval.preprocess.verdict import Edit, Finding

LONGEST_REFERENT = 3  # tokens


def explained(
    prompt: Prompt, referents: Mapping[str, str], findings: list[Finding]
) -> Iterator[Edit]:
    """Make "him" into "him [this means Omar]", unless one of `findings` gives it a value."""
    annotated = {finding.span[1] for finding in findings if finding.value is not None}
    for at, token in enumerate(prompt.tokens):
        if token.told:
            continue
        for size in range(LONGEST_REFERENT, 0, -1):
            words = prompt.tokens[at : at + size]
            meaning, end = referents.get(" ".join(word.text for word in words)), words[-1].end
            if meaning and end not in annotated:
                annotated.add(end)
                yield Edit(end, "", f" [this means {meaning}]")


def normalized(prompt: Prompt, normalizations: Mapping[str, str]) -> Iterator[Edit]:
    """Make "u.s." into "US": whole words in any letter case, the longest first."""
    spellings = {old.lower(): new for old, new in normalizations.items() if old}
    if not spellings:
        return
    any_spelling = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    whole_word = rf"(?<!\w)(?:{any_spelling})(?!\w)"
    literal = _literal_positions(prompt, spellings)
    for match in re.finditer(whole_word, prompt.text, re.IGNORECASE):
        if match.start() not in literal:
            yield Edit(match.start(), match[0], spellings.get(match[0].lower(), match[0]))


def _literal_positions(prompt: Prompt, spellings: Mapping[str, str]) -> set[int]:
    """Quotations, paths and addresses are left alone, unless the whole path is a listed word."""
    listed = {old.rstrip(".") for old in spellings}
    positions: set[int] = set()
    for token in prompt.tokens:
        is_literal = token.told == "quote" or token.has("path", "address")
        is_listed = not token.told and token.text.rstrip(".") in listed
        if is_literal and not is_listed:
            positions.update(range(token.start, token.end))
    return positions
