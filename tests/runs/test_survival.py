"""Interrupts, kills, shared and damaged stores, and files from earlier releases."""

import json
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from loopback import chat
from support import SAMPLES, cli, command, run, write

import caseeval as ce
from caseeval.errors import StorageError
from caseeval.runs import schedule


def start(server, *more):
    line = [
        "mystery",
        "--model",
        "openai:x",
        "--base-url",
        server.url("openai"),
        "--limit",
        "60",
        "--parallel",
        "4",
        *more,
    ]
    return subprocess.Popen(
        [sys.executable, "-m", "caseeval", *line],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


@pytest.mark.parametrize(
    ("stop", "repeated"),
    [pytest.param(signal.SIGINT, 0, marks=pytest.mark.slow), (signal.SIGKILL, 4)],
)
def test_the_same_command_finishes_a_stopped_run(server, stop, repeated):
    server.latency = 0.1
    process = start(server, "--label", "m")
    while len(server.requests) < 15 and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(stop)
    assert process.wait(30) != 0
    assert len(server.requests) < 60
    server.latency = 0
    assert start(server, "--label", "m").wait(60) == 0
    assert ce.load_run("m").complete
    assert 60 <= len(server.requests) <= 60 + repeated


@pytest.mark.slow
def test_two_processes_share_a_store(server):
    processes = [start(server, "--mode", mode) for mode in ("baseline", "rotated")]
    assert [process.wait(60) for process in processes] == [0, 0]
    assert start(server, "--mode", "baseline", "--mode", "rotated").wait(60) == 0
    assert len(server.requests) == 120


@pytest.mark.slow
def test_two_processes_that_ask_the_same_pay_once_and_hold_the_same_replies(server):
    server.latency = 0.05
    server.answer = lambda body: chat({"content": json.dumps({"answer": str(time.time())})})
    processes = [start(server, "--label", label) for label in "ab"]
    assert [process.wait(60) for process in processes] == [0, 0]
    assert len(server.requests) == 60
    assert list(ce.load_run("a").frame["output"]) == list(ce.load_run("b").frame["output"])


def test_replies_that_land_after_an_interrupt_are_kept(server, monkeypatch, capsys):
    monkeypatch.setattr(schedule, "GRACE", 0.1)
    landing = threading.Event()

    def answer(body):
        if len(server.requests) == 5:
            os.kill(os.getpid(), signal.SIGINT)
        if len(server.requests) > 1:
            landing.wait(30)

    server.answer = answer
    with pytest.raises(KeyboardInterrupt):
        run(server.model(), 10, parallel=4, label="mine")
    assert capsys.readouterr().err.count("Finished calls are kept") == 1
    assert ce.load_run("mine").frame["correct"].sum() == 1
    threading.Timer(0.3, landing.set).start()
    assert run(server.model(), 10, parallel=4, label="mine").complete
    assert len(server.requests) == 10


def test_a_full_disk_gives_a_clear_error_and_harms_no_earlier_run():
    cli("mystery", "--model", "mock", "--limit", 2, "--label", "m")
    before = Path("reports/m.json").read_bytes()

    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    done = command("mystery", "--model", "mock", "--label", "m", "--overwrite", preexec_fn=fill)
    assert (done.returncode, "space" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
    assert Path("reports/m.json").read_bytes() == before
    assert cli("mystery", "--model", "mock", "--label", "m", "--overwrite").exit_code == 0


def test_a_damaged_or_newer_store_says_what_to_do():
    earlier = run("mock:a").path
    with sqlite3.connect(".caseeval/calls.sqlite") as database:
        database.execute("PRAGMA user_version = 99")
    database.close()
    with pytest.raises(StorageError, match="newer caseeval"):
        run("mock:a")
    write(".caseeval/calls.sqlite", "not a database" * 100)
    with pytest.raises(StorageError, match="move it away"):
        run("mock:a")
    assert ce.load_run(earlier).complete


def test_format_1_run_files_and_call_stores_still_open(monkeypatch):
    old = ce.load_run(SAMPLES / "run-v1.json")
    assert list(old.frame["output"]) == ["yes", "yes"]
    assert "2 items" in old.methods()
    Path(".caseeval").mkdir()
    shutil.copy(SAMPLES / "calls-v1.sqlite", ".caseeval/calls.sqlite")
    again = run("anthropic:claude-sonnet-4-6", 2, base_url="http://127.0.0.1:9", offline=True)
    assert list(again.frame["output"]) == ["yes", "yes"]
    newer = write(
        "newer.json", (SAMPLES / "run-v1.json").read_text().replace('"version": 1', '"version": 99')
    )
    with pytest.raises(ce.InputError, match="newer caseeval"):
        ce.load_run(newer)
