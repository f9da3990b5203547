"""The run file: strict JSON with one item or trial to a line."""

import json
import sys
from pathlib import Path

from filelock import FileLock

from caseeval import workspace
from caseeval.errors import InputError
from caseeval.models.types import Json
from caseeval.readers.files import read_text
from caseeval.readers.rows import Row
from caseeval.runs.run import Run
from caseeval.runs.trial import UNFINISHED, Trial, plain

FORMAT = 1
MAX_BYTES = 4_000_000_000
START = '{"format": "caseeval-run"'


def is_run_file(path: Path) -> bool:
    with path.open("rb") as file:
        return b'"caseeval-run"' in file.read(200)


def read(path: Path) -> Run:
    try:
        data = json.loads(read_text(path, MAX_BYTES))
        if data["version"] <= FORMAT:
            items = {name: Row(item, f"item {name}") for name, item in data["items"].items()}
            return Run(
                data["label"],
                data["record"],
                items,
                [Trial(**trial) for trial in data["trials"]],
                path,
            )
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"{path} is not a whole run file ({error}). Move it away, or use another label."
        ) from None
    raise InputError(
        f"{path} has format {data['version']}, from a newer caseeval. Upgrade caseeval."
    )


def claim(path: Path, design: Json) -> Run | None:
    """The run already at this path, which must have the same design."""
    if not path.exists():
        return None
    earlier = read(path)
    changed = [
        part for part, value in design.items() if earlier.record["design"].get(part) != value
    ]
    if changed:
        raise InputError(
            f"{workspace.shown(path)} holds a run that differs in its {' and '.join(changed)}. Choose another "
            "label, or replace it with overwrite=True (--overwrite). Stored calls are reused either way."
        )
    return earlier


def save(run: Run, path: Path, earlier: Run | None, began: float) -> None:
    """`earlier` is what the path held when the run began. Another run may have been saved there since."""
    with FileLock(workspace.root() / ".caseeval" / "runs.lock"):
        _replace(
            run, path, read(path) if path.exists() and path.stat().st_mtime > began else earlier
        )


def _replace(run: Run, path: Path, earlier: Run | None) -> None:
    if earlier and (
        earlier.record["design"] != plain(run.record["design"]) or _holds_more(earlier, run)
    ):
        kept = path.with_name(f"{path.stem}.{earlier.record['created'].replace(':', '')[:17]}.json")
        kept = workspace.write(
            kept.with_stem(f"{kept.stem}-{workspace.digest(_calls(earlier), 4)}"), path.read_bytes()
        )
        _ignore(earlier, kept)
        print(
            f"The earlier run had replies that this one lacks; it is kept as {workspace.shown(kept)}.",
            file=sys.stderr,
        )
    elif earlier and all(
        call["reply"].get("stored") for trial in run.trials for call in trial.calls
    ):
        run.record["created"] = earlier.record[
            "created"
        ]  # the date of the replies, not of the replay
    head = {"version": FORMAT, "label": run.label, "canary": run.canary, "record": run.record}
    items = ",\n".join(f"{_dumps(name)}: {_dumps(plain(item))}" for name, item in run.items.items())
    trials = ",\n".join(_dumps(vars(trial)) for trial in run.trials)
    run.path = workspace.write(
        path,
        f'{START}, {_dumps(head)[1:-1]},\n"items": {{\n{items}\n}},\n"trials": [\n{trials}\n]}}\n',
    )
    _ignore(run, path)


def _dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, default=plain)


def _calls(run: Run) -> list[list[str] | None]:
    return [
        None if trial.status in UNFINISHED else [call["key"] for call in trial.calls]
        for trial in run.trials
    ]


def _holds_more(earlier: Run, run: Run) -> bool:
    """True after a prompt was edited, or when a rerun got less far."""
    return any(
        old is not None and old != new
        for old, new in zip(_calls(earlier), _calls(run), strict=True)
    )


def _ignore(run: Run, path: Path) -> None:
    """Keep a run on canary data out of git, wherever it is saved."""
    if run.canary:
        rules = path.with_name(".gitignore")
        lines = rules.read_text("utf-8").splitlines() if rules.exists() else []
        workspace.write(rules, "\n".join(dict.fromkeys([*lines, f"/{path.name}"])) + "\n")
