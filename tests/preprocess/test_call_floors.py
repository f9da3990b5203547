"""`check_call` meets its targets on the benchmark's calls."""

import runpy

import pytest
from support import ROOT

import caseeval as ce

CALLS = runpy.run_path(str(ROOT / "benchmarks/proposed_calls.py"))


def stopped(calls):
    return sum(ce.check_call(*call).action != "proceed" for call in calls)


def test_most_calls_that_invent_a_missing_value_are_stopped(shared):
    assert stopped(CALLS["when2call"](shared, "request_for_info").values()) >= 44  # of 50


def test_few_right_calls_are_stopped(shared):
    assert stopped(CALLS["when2call"](shared, "tool_call").values()) <= 7  # of 50; five are faulty
    assert stopped(CALLS["bfcl"](shared)) <= 12  # of 300


@pytest.mark.parametrize("language", ["en", "ar"])
def test_no_clear_twin_is_stopped(language):
    assert stopped(CALLS["twins"](language)) == 0
