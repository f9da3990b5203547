"""The manual's pages, as the tests read them."""

import re
import shlex

from support import ROOT

README = ROOT / "README.md"
TUTORIAL = ROOT / "docs" / "tutorial.md"
REFERENCE = ROOT / "docs" / "reference.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
_, *_sections = (ROOT / "docs" / "recipes.md").read_text("utf-8").split("\n## ")
RECIPES = dict(section.split("\n", 1) for section in _sections)


def recipe_script(heading, on_mocks):
    """Its Python, and the arguments of each of its commands."""
    text = re.sub(r"\blocal\b", "mock", RECIPES[heading]) if on_mocks else RECIPES[heading]
    found = FENCED.findall(text)
    lines = [line for kind, code in found if kind == "sh" for line in code.splitlines()]
    code = "\n".join(code for kind, code in found if kind == "python")
    return code, [shlex.split(line)[1:] for line in lines]


def blocks(page, language):
    return [code for kind, code in FENCED.findall(page.read_text("utf-8")) if kind == language]


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def run_python(page, model="mock"):
    """Run a page's code in the working folder, and give the names that it made."""
    names = {}
    for code in blocks(page, "python"):
        exec(code.replace('"local"', f'"{model}"'), names)
    return names
