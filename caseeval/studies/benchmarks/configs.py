"""From a name or a YAML file to lm-eval's tasks. What cannot be reproduced is refused unloaded."""

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from caseeval import workspace
from caseeval.errors import InputError, not_one_of, require
from caseeval.models.messages import Json
from caseeval.scores import POOLED

# Reading every file's YAML takes half a minute, and searching their text under a second.
NAMED = re.compile(r"""^["']?(?:task|group)["']?: *["']?([\w.+=@ -]+?)["']? *(?:#.*)?$""", re.M)
TAGGED = re.compile(r"""^["']?tag["']?:(.*(?:\n *-.*)*)""", re.M)
OF_A_GROUP = ("group", "task", "group_alias", "aggregate_metric_list", "metadata", "tag")
REFUSED = {
    "unsafe_code": "it executes the model's code",
    "class": "it is a Python class, and not a configuration",
    "doc_to_image": "it has images",
    "doc_to_audio": "it has sound",
}
SPLITS = ("training_split", "validation_split", "test_split", "fewshot_split")


@dataclass(frozen=True)
class Recipe:
    """One task's file, and what its groups change in it."""

    name: str
    path: Path | None
    changes: Json = field(default_factory=dict)

    def config(self, resolves: bool = True) -> Json:
        """To resolve it is to import its functions."""
        config = (_read(self.path, resolves) if self.path else {}) | self.changes
        return {key: own for key, own in config.items() if key not in ("tag", "group", "task_list")}

    def scorer(self, doc: Json) -> Any:
        """The task with no data but this document, which is enough to filter and to score."""
        import datasets

        splits = {"test": datasets.Dataset.from_list([doc])}
        bare = dict.fromkeys([*SPLITS, "process_docs", "fewshot_config"]) | {"test_split": "test"}
        return _made(self.config() | bare | {"custom_dataset": lambda **_: splits})

    def loaded(self, shots: int | None, data: Path | None) -> Any:
        """With its data, and its examples drawn as lm-eval draws them."""
        config = self.config()
        if shots is None or config.get("num_fewshot") == 0:  # A task's own 0 stands.
            shots = config.get("num_fewshot") or 0
        config["num_fewshot"] = shots
        has_own_files = config.get("dataset_path") in ("json", "csv", "parquet", "text")
        if data and ((data / self.name).is_dir() or not has_own_files):
            config |= _from_folder(config, data / self.name)
        task = _made(config)
        task.set_fewshot_seed(1234)
        return task


def recipes(asked: str | Path) -> tuple[str, list[Recipe], bool]:
    """The name of what was asked for, its tasks, and whether its items all weigh the same."""
    require("lm_eval", "tasks")
    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    path, name, folders = workspace.located(asked), str(asked), [_stock()]
    if is_file := path.suffix in (".yaml", ".yml"):
        config = _read(path, resolves=False)
        name, folders = config.get("group") or config.get("task", []), [path.parent, *folders]
        if not isinstance(name, str):
            raise InputError(f'{path.name} needs a line "task: NAME", or "group: NAME".')
    search = _Search(
        [_Catalogue(own) if own != _stock() else _stock_catalogue() for own in folders]
    )
    found = list(search.of_file(path.resolve(), {}) if is_file else search.named(name, {}))
    for recipe in found:
        config = recipe.config(resolves=False)
        if reason := next((why for key, why in REFUSED.items() if config.get(key)), None):
            raise InputError(f'The task "{recipe.name}" is refused, since {reason}. Use lm-eval.')
    return name, list({own.name: own for own in found}.values()), search.is_by_size


class _Catalogue:
    def __init__(self, folder: Path) -> None:
        self.files: dict[str, Path] = {}
        self._tag_folders: dict[str, set[Path]] = {}
        walked = os.walk(folder) if folder == _stock() else [(str(folder), [], os.listdir(folder))]
        paths = sorted(f"{at}/{name}" for at, _, names in walked for name in names)
        for path in (own for own in paths if "yaml" in own[-5:] or "." not in own[-12:]):
            text = Path(path).read_text("utf-8", "ignore") if os.path.isfile(path) else ""
            if path.endswith(".yaml") and (names := NAMED.findall(text)):
                self.files.setdefault(names[-1], Path(path))
            for tag in re.findall(r"\w[\w.-]*", " ".join(TAGGED.findall(text))):
                self._tag_folders.setdefault(tag, set()).add(Path(path).parent)

    @property
    def names(self) -> list[str]:
        return [*self.files, *self._tag_folders]

    def tagged(self, tag: str) -> list[str]:
        """A task may have its tag from a file that it includes, so its YAML must be read."""
        folders = self._tag_folders.get(tag, set())
        near = (name for name, path in self.files.items() if not folders.isdisjoint(path.parents))
        return sorted(name for name in near if tag in _tags(self.files[name]))


@dataclass
class _Search:
    catalogues: list[_Catalogue]
    is_by_size: bool = True

    def named(self, name: str, changes: Json) -> Iterator[Recipe]:
        for catalogue in self.catalogues:
            if name in catalogue.files:
                return self.of_file(catalogue.files[name], changes)
            if members := catalogue.tagged(name):
                return (own for member in members for own in self.named(member, changes))
        known = sorted((own for each in self.catalogues for own in each.names), key=len)
        raise InputError(not_one_of("The task", name, known))

    def of_file(self, path: Path, changes: Json) -> Iterator[Recipe]:
        config = _read(path, resolves=False)
        if isinstance(config.get("task"), list):
            return self._of_group(_read(path, resolves=True), changes)
        return iter([Recipe(config["task"], path, changes)])

    def _of_group(self, group: Json, changes: Json) -> Iterator[Recipe]:
        changes = {key: own for key, own in group.items() if key not in OF_A_GROUP} | changes
        averages = group.get("aggregate_metric_list") or []
        for average in [averages] if isinstance(averages, dict) else averages:
            if average.get("metric") in POOLED:
                raise InputError(
                    f'The group "{group["group"]}" is refused, since it averages perplexities. Ask '
                    "for its tasks by name."
                )
            self.is_by_size &= average.get("weight_by_size", True)
        for member in group["task"]:
            member = {"task": member} if isinstance(member, str) else member
            name = member.get("group") or member["task"]
            own = changes | {key: value for key, value in member.items() if key not in OF_A_GROUP}
            if any(name in each.names for each in self.catalogues):
                yield from self.named(name, own)
            elif "group" in member:
                yield from self._of_group(member, changes)
            elif "doc_to_text" in own:
                yield Recipe(name, None, own | {"task": name})
            else:
                yield from self.named(name, own)


def _stock() -> Path:
    spec = find_spec("lm_eval")
    assert spec and spec.origin
    return Path(spec.origin).parent / "tasks"


@cache
def _stock_catalogue() -> _Catalogue:
    return _Catalogue(_stock())


@cache
def _tags(path: Path) -> list[str]:
    tags = _read(path, resolves=False).get("tag") or []
    return [tags] if isinstance(tags, str) else tags


def _read(path: Path, resolves: bool) -> Json:
    from lm_eval.tasks._yaml_loader import load_yaml

    try:
        return load_yaml(path, resolve_func=resolves)
    except Exception as error:  # A task's own code can raise anything.
        remedy = ". Install what its code imports." if isinstance(error, ImportError) else ""
        raise InputError(f"The task in {path.name} cannot be loaded: {error}{remedy}") from error


def _made(config: Json) -> Any:
    import datasets
    from lm_eval.api.task import ConfigurableTask
    from lm_eval.utils import env

    datasets.disable_progress_bars()
    if not hasattr(env.from_string, "cache_info"):  # It compiles a template for every document.
        env.from_string = lru_cache(1024)(env.from_string)
    try:
        return ConfigurableTask(config=config)
    except Exception as error:  # So can its templates, and the hub.
        remedy = "" if "custom_dataset" in config else " Without the hub, give its files as data=."
        raise InputError(
            f'The task "{config["task"]}" cannot be loaded ({error!r:.300}).{remedy}'
        ) from error


def _from_folder(config: Json, folder: Path) -> Json:
    """The changes with which a task reads <split>.jsonl. A split that it does not use may lack."""
    import datasets

    from caseeval.readers.files import read_json

    files = {path.stem: path for path in folder.glob("*.jsonl")}
    examples = config.get("fewshot_config") or {}
    scored = [config.get("test_split"), config.get("validation_split")]
    needed = [next((own for own in scored if own in files), next(filter(None, scored), "test"))]
    if config["num_fewshot"] and not examples.get("samples"):
        drawn_from = (examples.get("split"), *map(config.get, ("fewshot_split", *SPLITS)))
        needed.append(next(filter(None, drawn_from)))
        if needed[0] == needed[1]:  # Standing in for the test split, it would show its own answers.
            needed[0] = next(filter(None, scored))
    if lacking := [own for own in needed if own not in files]:
        raise InputError(
            f'The task "{config["task"]}" needs {folder.name}/{lacking[0]}.jsonl in the folder '
            "that data names."
        )
    splits = {}
    for split in needed:
        rows = [row for _, row in read_json(files[split])]
        names = dict.fromkeys(name for row in rows for name in row)  # A row may lack some.
        splits[split] = datasets.Dataset.from_list([dict.fromkeys(names) | row for row in rows])
    changes: Json = {key: None for key in SPLITS if config.get(key) not in splits}
    if process := config.get("process_docs"):  # As from a file, whose first shuffle stands.
        changes["process_docs"] = cache(process)
    if examples.get("split") not in (None, *splits):
        changes["fewshot_config"] = None
    if config.get("test_split") and config["test_split"] not in splits:
        changes["metadata"] = (config.get("metadata") or {}) | {"lacks": config["test_split"]}
    return changes | {"custom_dataset": lambda **_: splits}
