"""What several test files need."""

import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

import caseeval as ce
from caseeval.cli import main

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "tests" / "samples"
SHARED = ROOT.parent / "shared" / "data"
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
HOSTILE = (
    '<img src=x onerror="window.hacked=1"></script><script>window.hacked=1</script> '
    "$\\frac{a}{ & 100% _x_ |"
)


def items(count=4):
    return [
        {"id": f"q{number}", "question": f"question {number}", "answer": "yes"}
        for number in range(count)
    ]


def direct(item, model):
    return model.ask(item["question"]).text


def polite(item, model):
    return model.ask(f"please: {item['question']}").text


def grade(item, output):
    return {"correct": item["answer"] in output}


def run(models, count=4, arms=None, **settings):
    return ce.run(items(count), arms or {"direct": direct}, models, grade, **settings)


def cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def command(*arguments, **options):
    line = [sys.executable, "-m", "caseeval", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=500, **options)


def write(name, text):
    Path(name).write_text(text, "utf-8")
    return Path(name)
