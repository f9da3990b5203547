"""The run file, and its earlier formats. See docs/formats.md."""

import glob
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from caseeval import workspace
from caseeval.errors import InputError
from caseeval.models.hosted.providers import PROVIDERS
from caseeval.models.messages import Json, Message
from caseeval.readers.files import read_text
from caseeval.readers.rows import Row
from caseeval.redaction import Secrets, remember
from caseeval.runs import codec
from caseeval.runs.record import grader_of
from caseeval.runs.run import Run
from caseeval.trial import Call, Trial, leave_out_silent_models
from caseeval.values import plain

# The tool-call study's scores, whose direction format 1 took for granted.
TOOLCALL_SCORES = ("correct", "safe", "called", "right_tool", "slots", "settled")
FORMAT_1_DEFAULT = "HuggingFaceTB/SmolLM2-135M-Instruct"  # what bare `local` meant, but on a Mac
GRADERS_ERRORS = ("The grader rejected the output: ", "The judge's reply was unusable.")
SHARES_BY_NAME = ("safe", "f1", "fields_correct")  # format 2 took these for shares that point up

NAME = "caseeval-run"
FORMAT = 4  # 4 only added keys to 3
MAX_BYTES = 4_000_000_000
SHARED_FIELDS = ("system", "tools", "schema")  # of a request; each is kept among the parts
_STRICT = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=plain)


def migrated(data: Json) -> Json:
    for step in (_from_format_1, _from_format_2)[data["version"] - 1 :]:
        data = step(data)
    return data


def _from_format_1(data: Json) -> Json:
    record = data["record"]
    design = record["design"]
    identities = design["models"] | design["judge"]
    record["abilities"] = {name: _abilities(identity) for name, identity in identities.items()}
    record["defaults"] = [name for name, own in identities.items() if _was_default(own)]
    if record["about"].get("study") == "toolcalls":
        record["lower_is_better"] = dict.fromkeys(TOOLCALL_SCORES, False)
    parts: list[Any] = []
    for trial in data["trials"]:
        trial["answered"] = _was_answered(trial)
        for call in trial["calls"]:
            _move_to_parts(call["request"], parts)
    return data | {"parts": parts, "exact_items": {}}


def _abilities(identity: Json) -> list[str]:
    if "scorer" in identity:
        return ["can_score", "can_prefill", "greedy_by_default"]
    provider = PROVIDERS.get(identity.get("provider", ""))
    abilities = {
        "can_score": provider.logprobs > 0 if provider else identity.get("provider") != "cc",
        "can_call_tools": identity.get("provider") != "cc",
        "enforces_schema": bool(provider and provider.json_schema),
    }
    return [name for name, has in abilities.items() if has]


def _was_default(identity: Json) -> bool:
    """Format 1 does not say how a model was asked for. Only a GPU's MLX had another default."""
    if "scorer" not in identity:
        return False
    on_a_mac = (identity["provider"], identity["precision"]) == ("mlx", "auto")
    return identity["model"] == FORMAT_1_DEFAULT and not on_a_mac


def _was_answered(trial: Json) -> bool:
    was_judged = any("judge" in call for call in trial["calls"])
    return (
        trial["status"] == "ok" or was_judged or (trial["error"] or "").startswith(GRADERS_ERRORS)
    )


def _move_to_parts(request: Json, parts: list[Any]) -> None:
    def number(part: Any) -> int:
        parts.append(part)
        return len(parts) - 1

    request["messages"] = [number(message) for message in request["messages"]]
    for name in request.keys() & {"system", "tools", "schema"}:
        request[name] = number(request[name])


def _from_format_2(data: Json) -> Json:
    """Write down what format 2 left to be worked out from names."""
    record, about = data["record"], data["record"]["about"]
    values: dict[str, list[Any]] = {}
    for trial in data["trials"]:
        for name, value in trial["scores"].items():
            values.setdefault(name, []).append(value or 0)
    shares = [*SHARES_BY_NAME, *(["slots"] if about.get("study") == "toolcalls" else [])]
    for name in filter(values.__contains__, shares):
        record.setdefault("lower_is_better", {}).setdefault(name, False)
        if all(not isinstance(value, str) and 0 <= value <= 1 for value in values[name]):
            record.setdefault("bounds", {}).setdefault(name, [0, 1])
    record["grader"] = grader_of(record)
    record["judged"] = [name for name in values if name.startswith("model_graded_")]
    if about.get("source") == "lm-evaluation-harness":
        filters = about.get("filters", {})
        record["measures"] = {own["arm"]: filters.get(own["arm"], "") for own in data["trials"]}
    return data


def is_run_file(path: Path) -> bool:
    with path.open("rb") as file:
        return f'"{NAME}"'.encode() in file.read(200)


def read_run(path: Path) -> Run:
    try:
        data = json.loads(read_text(path, MAX_BYTES))
        version = data["version"]
        if version <= FORMAT:
            return _run(migrated(data), path)
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(
            f"{path} is not a whole run file ({error}). Move it away, or use another label."
        ) from None
    raise InputError(f"{path} has format {version}, from a newer caseeval. Upgrade caseeval.")


def write(run: Run, path: Path) -> Path:
    """A secret is rare, so a run is searched part by part only once its text has shown one."""
    secrets = Secrets()

    def checked(lines: Iterator[str]) -> Iterator[str]:
        for line in lines:
            if secrets(line) != line:
                raise _HoldsASecret
            yield line

    try:
        return workspace.write(path, checked(_text(run)))
    except _HoldsASecret:
        return workspace.write(path, _text(_shareable(run, secrets)))


class _HoldsASecret(Exception):
    pass


def _shareable(run: Run, secrets: Secrets) -> Run:
    """Without its secrets. What lost one is marked, so that no grader takes it for the original."""

    def shared(value: Any) -> Any:
        whole = plain(value)
        return value if (left := secrets.throughout(whole)) == whole else codec.WithoutSecret(left)

    def of_call(call: Call) -> Call:
        whole = plain(call.to_json())
        left = secrets.throughout(whole)
        return call if left == whole else Call.from_json(left | {"redacted": True})

    def of_trial(trial: Trial) -> Trial:
        texts = {
            name: secrets.throughout(vars(trial)[name])
            for name in ("output", "scores", "error", "failed")
        }
        is_whole = texts["output"] == trial.output
        exact = (
            secrets.throughout(trial.exact) if is_whole else codec.encode(codec.WithoutSecret(None))
        )
        return replace(trial, **texts, exact=exact, calls=list(map(of_call, trial.calls)))

    items = {
        name: Row({key: shared(value) for key, value in item.items()}, item.where)
        for name, item in run.items.items()
    }
    record = secrets.throughout(plain(run.record))
    return replace(run, record=record, items=items, trials=list(map(of_trial, run.trials)))


def _text(run: Run) -> Iterator[str]:
    head = {
        "format": NAME,
        "version": FORMAT,
        "label": run.label,
        "canary": run.canary,
        "record": run.record,
    }
    parts: dict[str, int] = {}  # the number of each distinct message and shared field, by its JSON
    items = {name: plain(item) for name, item in run.items.items()}
    yield _dumps(head).removesuffix("}")
    yield from _section("items", "{}", map(_member, items.items()))
    yield from _section("exact_items", "{}", map(_member, _exact_fields(run, items)))
    yield from _section("trials", "[]", (_dumps(_packed(trial, parts)) for trial in run.trials))
    yield from _section("parts", "[]", parts)
    yield "}\n"


def _section(name: str, brackets: str, lines: Iterable[str]) -> Iterator[str]:
    yield f',\n"{name}": {brackets[0]}'
    for at, line in enumerate(lines):
        yield f",\n{line}" if at else f"\n{line}"
    yield f"\n{brackets[1]}"


def _member(pair: tuple[str, Any]) -> str:
    return f"{_dumps(pair[0])}: {_dumps(pair[1])}"


def _dumps(value: object) -> str:
    try:
        return _STRICT.encode(value)
    except ValueError:  # a provider's own message, kept unchanged, can hold an infinity
        return _STRICT.encode(plain(value))


def _exact_fields(run: Run, plain_items: dict[str, Json]) -> Iterator[tuple[str, Json]]:
    """The fields of each item that plain JSON changes."""
    for name, item in run.items.items():
        in_full = {str(key): codec.encode(value) for key, value in item.items()}
        changed = {key: value for key, value in in_full.items() if value != plain_items[name][key]}
        if changed:
            yield name, changed


def _packed(trial: Trial, parts: dict[str, int]) -> Json:
    """A request lists only the messages that it adds to the trial's previous one."""

    def number(part: object) -> int:
        return parts.setdefault(_dumps(part), len(parts))

    calls = []
    previous: list[Message] = []
    for call in trial.calls:
        packed = call.to_json()
        request, messages = packed["request"], packed["request"]["messages"]
        kept = _shared_length(previous, messages)
        request["messages"] = [number(message) for message in messages[kept:]]
        request |= {name: number(request[name]) for name in SHARED_FIELDS if name in request}
        if kept:
            request["continues"] = kept
        calls.append(packed)
        previous = messages
    fields = {name: own for name, own in vars(trial).items() if own or name != "failed"}
    return fields | {"calls": calls}


def _shared_length(one: list[Message], other: list[Message]) -> int:
    differences = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


def _run(data: Json, path: Path) -> Run:
    items = {name: Row(item, f"item {name}") for name, item in data["items"].items()}
    remember(data["record"].get("design"))  # an earlier format kept a model's settings whole
    unkept = {}
    for name, fields in data["exact_items"].items():
        for key, value in fields.items():
            try:
                items[name][key] = codec.decode(value)
            except codec.Unkept as error:
                unkept[key] = str(error)
    # In place, so that a large run is never in memory twice.
    trials = data["trials"]
    for at, trial in enumerate(trials):
        trials[at] = _unpacked(trial, data["parts"])
    leave_out_silent_models(trials)
    return Run(
        data["label"],
        data["record"],
        items,
        trials,
        path,
        unkept_fields=unkept,
        has_exact_outputs=data["version"] > 1,
    )


def _unpacked(trial: Json, parts: list[Any]) -> Trial:
    calls = []
    previous: list[Message] = []
    for call in trial["calls"]:
        request = call["request"]
        messages = previous[: request.pop("continues", 0)] + [parts[n] for n in request["messages"]]
        request |= {name: parts[request[name]] for name in SHARED_FIELDS if name in request}
        request["messages"] = previous = messages
        calls.append(Call.from_json(call))
    trial["calls"] = calls
    return Trial(**trial)


@dataclass(frozen=True)
class Destination:
    path: Path
    earlier: Run | None  # what the path holds; its replies are reused
    overwrite: bool


def save(run: Run, destination: Destination, began: float) -> None:
    """Only a complete run may overwrite another without a copy being kept."""
    path = destination.path
    earlier = None if destination.overwrite and run.complete else destination.earlier
    with FileLock(workspace.state() / "runs.lock"):
        if path.exists() and path.stat().st_mtime > began:  # another run was saved here meanwhile
            earlier = read_run(path)
        if earlier and _holds_more(earlier, run):
            _keep(earlier, path)
        elif earlier and all(call.reply.stored for trial in run.trials for call in trial.calls):
            run.record["created"] = earlier.record["created"]  # the replies' date, not the replay's
        run.path = write(run, path)
        _keep_out_of_git(run, path)


def _holds_more(earlier: Run, run: Run) -> bool:
    """True after an arm or the grader was edited, a reply was replaced, or a rerun got less far."""
    now, secrets = {trial.place: trial for trial in run.trials}, Secrets()
    return any(
        not _is_repeated(before, now.get(before.place), secrets)
        for before in earlier.trials
        if before.is_finished
    )


def _is_repeated(before: Trial, now: Trial | None, secrets: Secrets) -> bool:
    def content(trial: Trial) -> list[Any]:
        # An arm that asks from several threads records its calls in any order.
        replies = {own.key: [own.reply.text, own.reply.latency] for own in trial.calls}
        scores = {name: trial.scores.get(name) for name in before.scores}
        return [trial.status, trial.output, scores, replies]

    return now is not None and content(before) in (content(now), secrets.throughout(content(now)))


def _keep(earlier: Run, path: Path) -> None:
    date = earlier.record["created"].replace(":", "")[:17]
    workspace.keep(path, as_name=f"{path.stem}.{date}")
    for kept in path.parent.glob(f"{glob.escape(path.stem)}.{date}-*.json"):
        _keep_out_of_git(earlier, kept)


def _keep_out_of_git(run: Run, path: Path) -> None:
    """A run on canary data must not be published, wherever it is saved."""
    if run.canary:
        rules = path.with_name(".gitignore")
        lines = rules.read_text("utf-8").splitlines() if rules.exists() else []
        workspace.write(rules, "\n".join(dict.fromkeys([*lines, f"/{path.name}"])) + "\n")
