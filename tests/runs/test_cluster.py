"""Real worker processes, each in a folder of its own."""

import os
import subprocess
import sys
import threading
import time

import pytest
from distributed import Client, LocalCluster
from loopback import chat
from support import ROOT, run


@pytest.fixture
def cluster(server, workspace, monkeypatch):
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as local:
        workers = []
        for name in "ab":
            (workspace / name).mkdir()
            line = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address, "--nthreads", "1"]
            line += ["--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
            env = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
            workers.append(subprocess.Popen(line, cwd=workspace / name, env=env, stderr=subprocess.DEVNULL))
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
    server.answer = lambda body: chat({"content": "yes" if body["messages"][0]["content"][-1] in "135" else "no"})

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


def test_the_cap_holds_across_workers(server, cluster):
    server.answer = lambda body: chat(usage={"prompt_tokens": 0, "completion_tokens": 100})
    result = run(server.model(price=(0, 10_000)), 40, scheduler=cluster[0], max_cost=12, max_tokens=100)
    assert 6 <= len(server.requests) == result.frame["cost"].sum() <= 12
    assert "cost cap" in result.unfinished[-1].error
