"""Slow work shows a line, and quick work none."""

import os
import subprocess
import sys

PROGRAM = """
import time
from caseeval.progress import counting, working

with working("Quick"):
    pass
with working("Slow"):
    for _ in counting(range(7), "steps"):
        time.sleep(0.5)
"""


def shown(**variables):
    line = [sys.executable, "-c", PROGRAM]
    return subprocess.run(line, env=os.environ | variables, capture_output=True, check=True).stderr


def test_only_slow_work_is_shown():
    line = shown()
    assert b"Slow" in line and b"steps" in line and b"Quick" not in line


def test_it_can_be_turned_off():
    assert shown(TQDM_DISABLE="1") == b""
