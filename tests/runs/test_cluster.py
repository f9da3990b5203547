"""Real worker processes, each in a folder of its own."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
from distributed import Client, LocalCluster
from loopback import chat
from support import ROOT, run

import caseeval as ce
from caseeval.runs.lane.store import Store


@pytest.fixture
def cluster(server, workspace, monkeypatch):
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as local:
        workers = []
        for name in "ab":
            (workspace / name).mkdir()
            line = [
                sys.executable,
                "-m",
                "distributed.cli.dask_worker",
                local.scheduler_address,
                "--nthreads",
                "1",
            ]
            line += ["--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
            env = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
            workers.append(
                subprocess.Popen(line, cwd=workspace / name, env=env, stderr=subprocess.DEVNULL)
            )
        monkeypatch.setenv("OPENAI_API_KEY", "the-callers-key")  # which the server would reject
        try:
            with Client(local) as client:
                client.wait_for_workers(2, timeout=60)
            yield local.scheduler_address, workers
        finally:
            for worker in workers:
                worker.kill()


def test_trials_equal_a_local_runs_though_a_worker_is_killed(server, cluster, monkeypatch):
    address, workers = cluster
    server.latency = 0.03
    server.answer = lambda body: chat(
        {"content": "yes" if body["messages"][0]["content"][-1] in "135" else "no"}
    )

    def kill():
        deadline = time.monotonic() + 60
        while len(server.requests) < 30 and time.monotonic() < deadline:
            time.sleep(0.01)
        workers[0].kill()

    threading.Thread(target=kill, daemon=True).start()
    remote = run(server.model(), 80, scheduler=address, parallel=4, label="remote")
    assert (remote.complete, workers[0].poll()) == (True, -9)
    assert server.peak <= 4 + 2  # the killed worker's requests are still being answered
    monkeypatch.setenv("OPENAI_API_KEY", "secret-for-openai")
    paid = len(server.requests)
    columns = ["item", "arm", "status", "output", "correct", "tokens"]
    assert run(server.model(), 80).frame[columns].equals(remote.frame[columns])
    assert len(server.requests) == paid


@pytest.mark.slow
def test_a_killed_caller_stops_its_workers_and_loses_only_the_calls_in_flight(server, cluster):
    server.latency = 0.05
    line = [sys.executable, "-m", "caseeval", "mystery", "--model", "openai:x", "--limit", "120"]
    line += ["--base-url", server.url("openai"), "--parallel", "4"]
    caller = subprocess.Popen([*line, "--scheduler", cluster[0]], stderr=subprocess.DEVNULL)
    while len(server.requests) < 20 and caller.poll() is None:
        time.sleep(0.01)
    caller.kill()
    caller.wait()
    at_the_kill = len(server.requests)
    time.sleep(1.5)
    assert len(server.requests) <= at_the_kill + 4
    env = os.environ | {"OPENAI_API_KEY": "secret-for-openai"}
    assert subprocess.run(line, env=env, capture_output=True).returncode == 0
    assert 120 <= len(server.requests) <= 120 + 4


def test_a_run_stops_when_its_last_worker_is_gone_and_keeps_its_calls(server, cluster, monkeypatch):
    address, workers = cluster
    monkeypatch.setattr("caseeval.runs.dask.PATIENCE", 1)

    def answer(body):
        if len(server.requests) >= 10:
            for worker in workers:
                worker.kill()

    server.answer = answer
    with pytest.raises(ce.InputError, match=r"no workers.*finished calls are kept"):
        run(server.model(), 40, scheduler=address, parallel=2)
    monkeypatch.setenv("OPENAI_API_KEY", "secret-for-openai")
    assert run(server.model(), 40).complete and len(server.requests) <= 40 + 2


def test_calls_leave_no_thread_locals_to_collect(server):
    """On Python 3.11 a worker hangs if one is collected under Dask's profiler."""
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        run(server.model(), 100)
        assert sum(type(own) is threading.local for own in gc.garbage) < 10
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


def test_the_cap_holds_across_workers(server, cluster):
    server.answer = lambda body: chat(usage={"prompt_tokens": 0, "completion_tokens": 100})
    result = run(
        server.model(price=(0, 10_000)), 40, scheduler=cluster[0], max_cost=12, max_tokens=100
    )
    assert 6 <= len(server.requests) == result.frame["cost"].sum() <= 12
    assert "cost cap" in result.unfinished[-1].error


def test_a_share_too_small_for_one_call_does_not_stop_the_run(server, cluster):
    # A call reserves $1 and costs $0.02, and each of two workers first gets $0.75.
    result = run(
        server.model(price=(0, 10_000)), 8, scheduler=cluster[0], max_cost=1.5, max_tokens=100
    )
    assert result.complete and len(server.requests) == len(result.trials)


@pytest.mark.parametrize("interrupt", [False, True])
def test_a_mistake_or_an_interrupt_costs_only_the_calls_that_were_made(server, cluster, interrupt):
    items, arms = (
        [{"id": n} for n in range(40)],
        {"a": lambda item, model: model.ask(f"q{item['id']}").text},
    )
    settings = {
        "label": "x",
        "scheduler": cluster[0],
        "max_cost": 50,
        "max_tokens": 100,
        "parallel": 2,
    }
    model, server.latency = server.model(price=(0, 10_000)), 0.1

    def answer(body):
        if interrupt and body["messages"][0]["content"] == "q3":
            os.kill(os.getpid(), signal.SIGINT)

    server.answer = answer
    with pytest.raises(KeyboardInterrupt if interrupt else ZeroDivisionError):
        ce.run(
            items,
            arms,
            model,
            lambda item, output: interrupt or 1 / (3 - item["id"]) > 0,
            **settings,
        )
    assert len(server.requests) < 20
    assert Store().spent("x") == pytest.approx(0.02 * len(server.requests))
    server.latency = 0
    assert ce.run(items, arms, model, lambda item, output: True, **settings).complete
    assert len(server.requests) == 40


@pytest.mark.slow
def test_a_killed_worker_under_a_cap_repeats_only_its_calls_in_flight(server, cluster, workspace):
    address, workers = cluster
    server.latency, log = 0.03, workspace / "lookups.txt"
    helper = server.model("openai:helper", price=(0, 10_000))

    def look_up(text):
        with open(log, "a") as file:
            print(text, file=file)
        return text

    stored = ce.stored(look_up)

    def arm(item, model):
        return helper.ask(model.ask(stored(f"q{item['id']}")).text + str(item["id"])).text

    def answer(body):
        if len(server.requests) == 30:
            workers[0].kill()

    server.answer = answer
    settings = {"scheduler": address, "parallel": 2, "max_cost": 1.5, "max_tokens": 2}
    model, items = server.model(price=(0, 10_000)), [{"id": n} for n in range(60)]
    result = ce.run(items, {"a": arm}, model, lambda item, output: True, **settings)
    bill, lookups = 0.02 * len(server.requests), log.read_text().split()
    assert workers[0].poll() == -9 and 1.4 <= bill <= 1.5 + 1e-9
    assert bill - 0.021 <= result.cost <= bill + 1e-9
    assert len(lookups) <= len(set(lookups)) + 1
    assert "the function look_up" in result.methods() and "openai:helper" in result.methods()
