"""What was compared: each arm's request for one item."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import pandas as pd

from caseeval.analysis.pairing import ABSENT
from caseeval.analysis.result import counted_as, listed
from caseeval.pages.explorer import Panel, Side
from caseeval.report.differences import Requests
from caseeval.report.tables import Table
from caseeval.runs.transcript import asked_by, requests_of
from caseeval.trial import Trial

MOST_SHOWN = 6  # arms


def what_was_compared(panels: Sequence[Panel]) -> list[Any]:
    sides = {side.name: side.condition for panel in panels for side in panel}
    described = [
        (name, text)
        for name, own in sides.items()
        if (text := own.run.record.get("descriptions", {}).get(own.arm))
    ]
    frame = pd.DataFrame(described, columns=["arm", "what it does"])
    arms = [Table(frame)] if frame["what it does"].nunique() > 1 else frame["what it does"][:1]
    return [_design(panels), *arms, *_example(panels[0], names_model=len(panels) > 1)]


def _design(panels: Sequence[Panel]) -> str:
    sides = [side for panel in panels for side in panel]
    design = _listed(f'"{side.name}"' for side in sides if not side.is_baseline)
    if baselines := _listed(f'"{side.name}"' for side in sides if side.is_baseline):
        design += f" against the baseline {baselines}"
    models = [side.condition.model for side in sides if side.condition.model not in side.name]
    if models:
        design += f", with {_listed(models)}"
    items = {item for side in sides for item in side.trials["item"].unique()}
    return f"{design}, on {counted_as(len(items), 'item')}."


def _listed(names: Iterable[str]) -> str:
    return listed(list(dict.fromkeys(names)))


def _example(panel: Panel, names_model: bool) -> list[Any]:
    """An item that they all have, and on which their requests differ if they do on any."""
    if any(side.condition.run.canary for side in panel):
        return ["The data carries a canary, so the requests are left out."]
    recorded = [side for side in panel if side.condition.run.has_calls]
    by_side = list(map(_trials, recorded))
    shared = sorted(set.intersection(*map(set, by_side))) if recorded else []
    telling = {key: _how_telling([own[key] for own in by_side]) for key in shared}
    key = max(shared, key=telling.__getitem__, default=None)
    if key is None or not telling[key].asking:
        return ["These results hold no request to a model."]

    texts = {side.name: requests_of(own[key]) for side, own in zip(recorded, by_side, strict=True)}
    place = f'item "{key[0]}"' + (f", with {panel[0].condition.model}" if names_model else "")
    if not telling[key].differing:
        same = "The request" if len(texts) == 1 else "They sent the same requests throughout, as"
        return [f"{same} for {place}:", Requests({_listed(texts): texts[recorded[0].name]})]
    which = f"Of the first {MOST_SHOWN}, each" if len(texts) > MOST_SHOWN else "Each"
    return [
        f"{which} one's request for {place}. Orange marks what is dropped from the baseline's, and "
        "blue what is added.",
        Requests(dict(islice(texts.items(), MOST_SHOWN))),
    ]


def _trials(side: Side) -> dict[tuple[str, int], Trial]:
    rows, trials = side.trials[side.trials["place"] != ABSENT], side.condition.run.trials
    return {(own.item, own.turn): trials[own.place] for own in rows.itertuples()}


class _Telling(NamedTuple):
    both_asked: int  # arms whose requests differ from the baseline's, where both made some
    differing: int
    asking: int


def _how_telling(trials: Sequence[Trial]) -> _Telling:
    base, *others = requests = list(map(asked_by, trials))
    differing = [own for own in others if own != base]
    return _Telling(
        sum(bool(own and base) for own in differing), len(differing), sum(map(bool, requests))
    )
