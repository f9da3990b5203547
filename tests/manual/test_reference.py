"""The reference against the code. Its entries are evaluated among the names of its example."""

import inspect
import pydoc
import re
from importlib import import_module

import click
import pytest
from pages import REFERENCE, prose, run_python
from support import cli

import caseeval as ce
from caseeval.analysis.result import Result
from caseeval.cli import main
from caseeval.parameters import stock_sources

FIRST_CELLS = re.findall(r"^\| (`.*?`) \|", prose(REFERENCE), re.MULTILINE)
ENTRIES = [entry for cell in FIRST_CELLS for entry in re.findall(r"`(.*?)`", cell)]
COMMANDS = {entry for entry in ENTRIES if entry.startswith("caseeval ")}
NAMES = {entry.partition("(")[0]: entry for entry in ENTRIES if entry not in COMMANDS}
MODULES = [
    "caseeval",
    "caseeval.graders",
    "caseeval.metrics",
    "caseeval.preprocess",
    "caseeval.studies.decisions",
    "caseeval.studies.mysteries",
    "caseeval.studies.results",
    "caseeval.studies.toolcalls",
]
# Members that only the package's own modules use. A new member goes here or in the reference.
INTERNAL = {
    "run": (
        "cautions draws full_items has_calls has_exact_outputs having is_graded is_imported "
        "is_table metric model_factors trial_fields unkept_fields"
    ),
    "comparison": (
        "all_notes cautions findings full_table interactions lacking method narrowed pools "
        "prepared remarks rows scale slices statements stops unmatched whole"
    ),
    "board": "cautions names slices whole",
    "wins": "cautions duels judged rows shared_notes",
    "agreement": "blank cautions metric run trials unjudged",
    "table": "blank bold formats shown title",
    "verdict": "resume",
    "episode": "from_json",
}


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("reference"))
        cli("init", ".")
        return run_python(REFERENCE)


@pytest.fixture
def listed(example):
    return {name: eval(name, example) for name in NAMES}


def parameters(function):
    own = inspect.signature(function).parameters.values()
    return [parameter.replace(annotation=parameter.empty) for parameter in own]


def members(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


@pytest.mark.parametrize("module", MODULES)
def test_every_exported_name_is_listed(module, listed):
    module = import_module(module)
    identities = set(map(id, listed.values()))
    exported = {name: getattr(module, name) for name in module.__all__}
    missing = [
        name
        for name, value in exported.items()
        if id(value) not in identities and getattr(value, "__name__", None) not in MODULES
    ]
    assert not missing


@pytest.mark.parametrize("owner", INTERNAL)
def test_every_member_is_listed_or_known_to_be_internal(owner, example):
    own = {name.partition(".")[2] for name in NAMES if name.startswith(f"{owner}.")}
    if owner != "comparison" and isinstance(example[owner], Result):
        own |= members(Result) | {"caveat"}  # listed once, on `comparison`
    assert members(example[owner]) - own == set(INTERNAL[owner].split())


def test_every_signature_is_the_codes(listed, example):
    for name, entry in NAMES.items():
        if entry == name:
            assert not inspect.isroutine(listed[name]), f"{name} lacks its signature"
        else:
            stated = eval(f"lambda {entry[len(name) + 1 : -1]}: None", example)
            assert parameters(stated) == parameters(listed[name]), name


def test_every_command_is_listed_with_its_arguments():
    usages = set()
    for name, command in main.commands.items():
        _options, *arguments = command.collect_usage_pieces(click.Context(command))
        usages.add(" ".join(["caseeval", name, *arguments]))
    assert usages == COMMANDS


def test_the_stock_notebooks_use_only_listed_names():
    for stock in stock_sources():
        code = "\n".join(stock.other_cells)
        imports = re.findall(r"^from caseeval\S* import (.*)", code, re.MULTILINE)
        imported = {"ce", *", ".join(imports).split(", ")}
        used = set(re.findall(rf"(?<![\w.])(?:{'|'.join(imported)})(?:\.\w+)?\b(?=\()", code))
        assert used - {"decisions.calibrate"} <= NAMES.keys(), stock.name


def test_help_has_a_short_signature_and_an_example():
    for name in ce.__all__:
        if inspect.isfunction(function := getattr(ce, name)):
            text = pydoc.plain(pydoc.render_doc(function))
            assert ">>>" in text and "caseeval." not in text.splitlines()[2], name
