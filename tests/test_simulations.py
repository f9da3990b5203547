"""The simulations reach into the package, so a change there can break them unseen."""

import subprocess
import sys

import pytest
from support import ROOT


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "intervals.py --most 4",
        "leaderboard.py --only coverage",
        "stopping.py",
        "variation.py",
        "holding.py",
    ],
)
def test_a_simulation_prints_its_table(command):
    done = subprocess.run(
        [sys.executable, *command.split(), "--draws", "2"],
        cwd=ROOT / "benchmarks",
        capture_output=True,
        text=True,
    )
    assert "| measure" in done.stdout, done.stderr
