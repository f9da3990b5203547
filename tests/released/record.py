"""Write samples/ from the release, commit da274db. Samples that other code wrote pin nothing.

    git worktree add ../release da274db
    PYTHONPATH="$PWD/../release:$PWD/../release/tests:$PWD/tests" python tests/released/record.py

It runs SmolLM2-135M on the CPU for about a minute. Every hosted reply comes from `stand_in.py`.
notebooks/ holds copies of the release's notebooks, byte for byte.
"""

import json
import os
import shutil
from contextlib import chdir, contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from loopback import Server
from released import observe, programs, stand_in, surface
from released.observe import SAMPLES, STORE

import caseeval as ce

RELEASE_SOURCE = "8cb32e33ed0b70ae"  # the hash of its own code that the release puts in every run


class AtTheRecordedPort(Server):
    def server_bind(self):
        self.server_address = ("127.0.0.1", stand_in.RECORDED_PORT)
        super().server_bind()


@contextmanager
def empty_workspace():
    with TemporaryDirectory() as folder, chdir(folder):
        yield


def save(name, facts):
    """Two levels of keys, with a line for each value, so that a change shows in a diff."""
    blocks = []
    for key, parts in facts.items():
        if isinstance(parts, dict):
            lines = ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in parts.items())
            blocks.append(f" {json.dumps(key)}: {{\n{lines}\n }}")
        else:
            lines = ",\n".join(f"  {json.dumps(part)}" for part in parts)
            blocks.append(f" {json.dumps(key)}: [\n{lines}\n ]")
    (SAMPLES / f"{name}.json").write_text("{\n" + ",\n".join(blocks) + "\n}\n", "utf-8")


def keep(study, *files):
    (SAMPLES / study).mkdir(exist_ok=True)
    for file in files:
        shutil.copy(file, SAMPLES / study)


def record_runs():
    runs = {}
    for study in dict.fromkeys(sample.study for sample in programs.SAMPLES.values()):
        with empty_workspace():
            for name, sample in programs.SAMPLES.items():
                if sample.study == study:
                    run = sample.run()
                    run.require_complete()
                    keep(study, run.path, STORE)
                    runs[name] = ce.load_run(SAMPLES / study / run.path.name)
    save("runs", {name: facts_of(run) for name, run in runs.items()})
    return runs


def facts_of(run):
    has_several_arms = run.frame["arm"].nunique() > 1
    return {
        "label": run.label,
        "frame": observe.columns(run.frame),
        "first replies": observe.first_replies(run),
        "conversation": observe.conversation(run),
        "comparison": observe.comparison(run) if has_several_arms else None,
        "regraded": observe.regraded(run),
    }


def record_calibrations(runs):
    facts = {}
    for name, (sample, spec) in programs.CALIBRATIONS.items():
        result = ce.calibrate(runs[sample], model=spec, bias=name == "hosted", threshold=0.4)
        path = result.save(SAMPLES / "decisions" / f"calibration-{name}.json", guaranteed=False)
        facts[name] = observe.decisions(ce.load_calibration(path, programs.load(spec)))
    save("decided", facts)


def record_keys(runs):
    facts = {f"stored {name}": observe.keys(run) for name, run in runs.items()}
    for name, program in programs.KEYED.items():
        with empty_workspace():
            facts[name] = observe.keys(program(programs.without_a_server()))
    save("keys", facts)


def record_bodies(server):
    facts = {}
    for name in programs.ON_THE_WIRE:
        with empty_workspace():
            facts[name] = observe.bodies(name, server)
    save("bodies", facts)


def record_notebooks():
    labels = {}
    with empty_workspace():
        for notebook in observe.NOTEBOOKS[2:]:
            before = set(Path("reports").glob("*.json"))
            observe.execute(notebook, **observe.ON_THE_STAND_IN)
            written = set(Path("reports").glob("*.json")) - before
            labels[notebook.name] = sorted(path.stem for path in written)
        # A timed run's replies are in its file alone.
        timed = [p for p in Path("reports").glob("*.json") if ce.load_run(p).trials[0].seconds]
        keep("notebooks", STORE, *timed)
    declared = {notebook.name: observe.parameters(notebook) for notebook in observe.NOTEBOOKS}
    save("notebooks", {"parameters": declared, "labels": labels})


def record_surface():
    names = {
        f"{module}:{name}": surface.describe(getattr(import_module(module), name))
        for module, listed in surface.released_names().items()
        for name in listed
    }
    with empty_workspace():
        returned, json_keys = surface.returned(), surface.json_keys()
        columns = {name: surface.frame_columns(value) for name, value in returned.items()}
        one_of_each = {}
        for name, value in returned.items():
            if type(value).__module__.startswith("caseeval"):
                one_of_each.setdefault(type(value), name)
        attributes = {name: surface.attributes(returned[name]) for name in one_of_each.values()}
    facts = {
        "names": names,
        "attributes": attributes,
        "columns": {name: listed for name, listed in columns.items() if listed},
        "commands": surface.commands(),
        "json keys": json_keys,
    }
    save("surface", facts)


def main():
    with empty_workspace():
        if programs.own_plain("mock").record["source"]["caseeval"] != RELEASE_SOURCE:
            raise SystemExit("This caseeval is not the release. See the top of this file.")
    for provider in ("anthropic", "openai", "openrouter", "minimax", "moonshot"):
        os.environ[f"{provider.upper()}_API_KEY"] = f"secret-for-{provider}"
    shutil.rmtree(SAMPLES, ignore_errors=True)
    SAMPLES.mkdir()
    with AtTheRecordedPort() as server:
        server.answer = stand_in.answer
        runs = record_runs()
        record_calibrations(runs)
        record_keys(runs)
        record_bodies(server)
        record_surface()
        record_notebooks()


if __name__ == "__main__":
    main()
