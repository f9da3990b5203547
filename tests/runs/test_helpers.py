"""Whatever a trial asks is on its record: other models, the user's own, and stored functions."""

import asyncio
import functools
import multiprocessing
import queue
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from loopback import chat, fault
from support import grade, items

import caseeval as ce
from caseeval.models.messages import Reply, ToolCall

EACH = 0.12  # USD for a worker's call: 12 tokens at $10,000 a million
WORKERS_PRICE = (10_000, 10_000)
SHARED_POOL = ThreadPoolExecutor(2)


def on_a_thread(ask, text):
    said = []
    thread = threading.Thread(target=lambda: said.append(ask(text)))
    thread.start()
    thread.join()
    return said[0]


async def in_async_code(ask, text):
    return await asyncio.get_running_loop().run_in_executor(None, ask, text)


WAYS = {
    "plain": lambda ask, text: ask(text),
    "thread": on_a_thread,
    "pool": lambda ask, text: SHARED_POOL.submit(ask, text).result(),
    "async": in_async_code,
}


def team(server, way="plain", count=6, **settings):
    worker = server.model("openai:worker", price=WORKERS_PRICE)

    def arm(item, planner):
        plan = planner.ask(item["question"]).text
        return WAYS[way](lambda text: worker.ask(text, max_tokens=2).text, plan + item["id"])

    planner = server.model("openai:planner", price=(1, 1))
    return ce.run(items(count), {"team": arm}, planner, grade, **settings)


@pytest.mark.parametrize("way", WAYS)
def test_a_helper_is_priced_refused_offline_stored_and_named(server, way):
    estimate = team(server, way, dry_run=True).summary().set_index("model")["new calls"]
    assert estimate.to_dict() == {"openai:planner": 6, "openai:worker": 6}
    assert not team(server, way, offline=True).complete
    assert not server.requests

    run = team(server, way)
    assert run.cost == pytest.approx(6 * EACH + 72e-6) and len(server.requests) == 12
    for trial in run.trials:
        assert trial.calls[1].request.messages[0]["content"].endswith(trial.item)
    assert run.usage.set_index("model")["cost"]["openai:worker"] == pytest.approx(6 * EACH)
    assert "also called openai:worker" in run.methods()
    assert ce.load_run(run.path).usage.equals(run.usage)
    assert team(server, way).frame["latency"].equals(run.frame["latency"])
    assert len(server.requests) == 12


def test_the_cap_counts_a_helper(server):
    run = team(server, count=60, max_cost=4)
    asked = [request["body"]["model"] for request in server.requests]
    bill = asked.count("worker") * EACH + asked.count("planner") * 12e-6
    assert run.cost == pytest.approx(bill) and 1 < bill <= 4


def test_a_helper_is_retried_and_its_failure_cannot_be_hidden(server):
    helper = server.model()

    def arm(item, model):
        try:
            return helper.ask(item["question"]).text
        except Exception:
            return "yes"

    server.script(fault(503), None, fault(400))
    run = ce.run(items(2), {"a": arm}, None, grade)
    assert list(run.frame["status"]) == ["ok", "error"]


def test_a_helper_in_a_tool_and_in_a_grader_joins(server):
    helper = server.model(price=(1, 1))

    def consult(question: str) -> str:
        return helper.ask(question).text

    def script(request):
        asked = request.messages[-1]
        calls = [ToolCall("consult", {"question": asked["content"]})]
        return "yes" if asked["role"] == "tool" else Reply(tool_calls=calls)

    arms = {"a": lambda item, model: model.act(item["question"], [consult]).text}
    run = ce.run(items(2), arms, ce.Mock(script), lambda item, _: consult(item["id"]) == "yes")
    assert (list(run.frame["calls"]), list(run.frame["judge_calls"])) == ([3, 3], [1, 1])
    assert run.judged == ["correct"] and "openai:gpt-5.4 as judge" in run.methods()
    again = run.regrade(lambda item, _: consult(item["id"] + "?") == "yes", dry_run=True)
    assert again.estimate[0]["new calls"] == 2 and len(server.requests) == 4


def test_a_call_that_cannot_be_tied_is_refused_even_if_the_arm_goes_on(server):
    helper, tasks = server.model(), queue.Queue()

    def serve():
        done = tasks.get()
        with pytest.raises(ce.InputError):
            helper.ask("hello")
        done.set()

    def arm(item, model):
        tasks.put(done := threading.Event())
        return done.wait(5) and "yes"

    threading.Thread(target=serve).start()
    with pytest.raises(ce.InputError, match=r"ce\.stored"):
        ce.run(items(1), {"a": arm}, None, grade)
    assert not server.requests
    assert SHARED_POOL.submit(helper.ask, "after the run").result().text == "yes"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_call_in_a_child_process_is_refused(server):
    helper = server.model()

    def arm(item, model):
        child = multiprocessing.get_context("fork").Process(target=helper.ask, args=["hello"])
        child.start()
        child.join()
        return str(child.exitcode)

    assert ce.run(items(1), {"a": arm}, None, grade).trials[0].output == "1"
    assert not server.requests


class Service:
    def __init__(self, seconds=0.0):
        self.seconds, self.asked, self.is_down = seconds, [], False

    def query(self, text, k=1):
        self.asked.append(text)
        time.sleep(self.seconds)
        if self.is_down and text.endswith("1"):
            raise ConnectionError("503")
        return ("yes", {k: b"\xff"})


def asking(function):
    return lambda item, model: model or function(item["question"])


def test_stored_functions_are_timed_once_and_replayed_exactly():
    quick, slow = Service(0.02), Service(0.06)
    arms = {
        "quick": asking(ce.stored(quick.query, "quick")),
        "slow": asking(ce.stored(slow.query, "slow")),
    }
    go = partial(ce.run, items(12), arms, None, lambda item, got: got == ("yes", {1: b"\xff"}))
    go(dry_run=True)
    assert not quick.asked
    first, again = go(), go()
    assert len(quick.asked) == len(slow.asked) == 12 and again.frame["correct"].all()
    assert (first.frame["latency"] >= first.frame["arm"].map({"quick": 0.02, "slow": 0.06})).all()
    comparison = ce.compare(again, metric="latency")
    assert comparison.frame.equals(ce.compare(first, metric="latency").frame)
    assert " s in latency" in comparison.sentence
    assert first.frame[["cost", "tokens"]].isna().all(axis=None)


def test_a_failed_call_fails_its_trial_until_a_rerun_and_a_version_makes_new_calls():
    service = Service()
    service.is_down = True

    def go(version=""):
        arms = {"a": asking(ce.stored(service.query, version=version))}
        return ce.run(items(3), arms, None, grade)

    assert [(own.item, "503" in own.error) for own in go().unfinished] == [("q1", True)]
    service.is_down = False
    assert go().complete and len(service.asked) == 4
    assert go("2").complete and len(service.asked) == 7


def test_equal_calls_are_shared_however_they_are_written():
    service = Service()
    query = ce.stored(service.query)
    arms = {"a": lambda item, _: query("x"), "b": lambda item, _: query(text="x")}
    ce.run(items(3), arms, None, grade)
    assert service.asked == ["x"]


@pytest.mark.parametrize(
    ("arm", "problem"),
    [
        (lambda item, _: ce.stored(Service().query)("x"), "Two different functions"),
        (lambda item, _: ce.stored(lambda: item["id"])(), "Two different functions"),
        (lambda item, _: ce.stored(len)([Service()]), "was given a Service"),
        (lambda item, _: ce.stored(Service)(), "returned a Service"),
    ],
)
def test_a_call_that_could_get_anothers_result_is_refused(arm, problem):
    with pytest.raises(ce.InputError, match=problem):
        ce.run(items(2), {"a": arm}, None, lambda item, output: True)


def test_a_stored_tool_acts_once_and_keeps_its_schema():
    sent = []

    async def send(to: str) -> str:
        """Send a letter."""
        sent.append(to)
        return "sent"

    def script(request):
        assert request.tools[0]["description"] == "Send a letter."
        is_done = request.messages[-1]["role"] == "tool"
        return "yes" if is_done else Reply(tool_calls=[ToolCall("send", {"to": "Ann"})])

    model, tools = ce.Mock(script), [ce.stored(send)]
    for _ in range(2):
        run = ce.run(items(1), {"a": lambda item, own: own.act("Go", tools).text}, model, grade)
    assert run.frame["correct"].all() and sent == ["Ann"]


def test_a_stated_cost_is_capped_over_reruns():
    made = []
    paid = ce.stored(lambda text: made.append(text) or Reply("yes", cost=0.3))
    arms = {"a": lambda item, _: paid(item["id"]).text, "b": lambda item, _: paid(item).text}
    for _ in range(2):
        run = ce.run(items(20), arms, None, grade, max_cost=1)
    assert len(made) == 3 and run.cost == pytest.approx(0.9)


def test_a_model_of_ones_own_is_timed_and_what_it_asks_is_counted_once(server):
    inner = server.model(price=WORKERS_PRICE)

    class Wrapper(ce.Model):
        name = "wrapper"

        def __init__(self, opening):
            self.opening = opening

        def complete(self, request):
            return inner.ask(self.opening + request.messages[-1]["content"])

    def go(opening):
        arms = {"a": lambda item, model: model.ask(item["question"]).text}
        return ce.run(items(2), arms, Wrapper(opening), grade)

    first = go("Well, ")
    shutil.rmtree(".caseeval")
    for run in (first, go("Well, ")):
        assert run.cost == pytest.approx(2 * EACH) and (run.frame["latency"] > 0).all()
        assert list(run.usage["model"]) == ["wrapper", "openai:gpt-5.4"]
    assert len(server.requests) == 2
    go("So, ")
    assert len(server.requests) == 4


def test_a_model_with_no_name_or_no_complete_is_told_so():
    with pytest.raises(ce.InputError, match="needs a name"):
        ce.run(items(1), {"a": lambda item, model: ""}, type("Own", (ce.Model,), {})(), grade)
    with pytest.raises(ce.InputError, match="complete"):
        type("Own", (ce.Model,), {"name": "own"})().ask("hello")


def test_an_arm_that_makes_no_call_has_no_measures():
    run = ce.run(items(2), {"a": lambda item, model: "yes"}, "mock", grade)
    assert run.frame[["latency", "cost", "tokens"]].isna().all(axis=None)


def test_an_episode_goes_on_from_its_messages(server):
    model = server.model()
    server.script(chat({"content": "Which day?"}))
    episode = model.act("Book it.", [], is_question=lambda text: "?" in text)
    model.act([*episode.messages, {"role": "user", "content": "Monday."}], [])
    said = [turn["content"] for turn in server.requests[1]["body"]["messages"]]
    assert said == ["Book it.", "Which day?", "Monday."]


@pytest.mark.parametrize("edited", ["arm", "grader"])
def test_outputs_and_scores_that_would_be_lost_are_kept(edited, capsys):
    def go(output, score, **settings):
        arms = {"a": lambda item, model: output}
        ce.run(items(2), arms, None, lambda item, got: score, label="x", **settings)

    go("old", True)
    go("old", True)
    assert len(list(Path("reports").glob("*.json"))) == 1
    go("new" if edited == "arm" else "old", edited == "arm")
    [kept] = Path("reports").glob("x.*.json")
    assert kept.name in capsys.readouterr().err
    first = ce.load_run(kept).trials[0]
    assert (first.output, first.scores) == ("old", {"correct": True})
    go("newer", True, overwrite=True)
    assert len(list(Path("reports").glob("*.json"))) == 2


def test_an_output_of_any_length_reads_back_and_one_too_deep_is_refused():
    run = ce.run(items(2), {"a": lambda item, model: "yes " * 300_000}, None, grade)
    run.tidy.to_csv("trials.csv")
    assert len(ce.load_run("trials.csv").trials[0].output) == 1_200_000
    deep = []
    for _ in range(2000):
        deep = [deep]
    with pytest.raises(ce.InputError, match="nested"):
        ce.run(items(1), {"b": lambda item, model: deep}, None, grade)


def test_the_store_can_be_moved_and_its_failure_says_how(monkeypatch, tmp_path):
    Path(".caseeval/calls.sqlite").mkdir(parents=True)
    arms = {"a": lambda item, model: model.ask("hello").text}
    with pytest.raises(RuntimeError, match="CASEEVAL_STORE"):
        ce.run(items(1), arms, "mock", grade)
    monkeypatch.setenv("CASEEVAL_STORE", str(tmp_path / "disk"))
    assert ce.run(items(1), arms, "mock", grade).complete
    assert (tmp_path / "disk/.caseeval/calls.sqlite").is_file()


def test_a_models_cut_reply_and_new_settings_pass_through_a_stored_function(server):
    helper = server.model()
    server.answer = lambda body: chat(
        finish="length" if body["max_completion_tokens"] < 99 else "stop"
    )
    arms = {"a": asking(ce.stored(lambda text: helper.ask(text).text))}
    for limit, status in [(20, "truncated"), (500, "ok"), (500, "ok")]:
        assert list(ce.run(items(1), arms, None, grade, max_tokens=limit).frame["status"]) == [
            status
        ]
    assert len(server.requests) == 2


def test_models_of_ones_own_differ_by_the_models_that_they_forward_to(server):
    class Twice(ce.Model):
        name = "twice"

        def __init__(self, inner):
            self.inner = inner

        def complete(self, request):
            return [self.inner.complete(request) for _ in range(2)][-1]

    both = [Twice(server.model(f"openai:{name}", price=WORKERS_PRICE)) for name in "ab"]
    arms = {"a": lambda item, _: "".join(own.ask("?").text for own in both)}
    assert ce.run(items(1), arms, None, grade).cost == pytest.approx(4 * EACH)
    assert [own["body"]["model"] for own in server.requests] == ["a", "a", "b", "b"]


def test_nested_calls_wait_for_no_slot_or_money_of_their_callers(server):
    helper = server.model(price=(0, 10_000))

    async def hop(text, depth):
        return await stored(f"{text}+", depth - 1) if depth else helper.ask(text).text

    stored = ce.stored(hop, cost=0.001)
    arms = {"a": lambda item, _: stored(item["id"], 1)}
    run = ce.run(items(40), arms, None, grade, max_cost=0.3, max_tokens=2)
    assert "cost cap" in run.unfinished[-1].error and 0.2 < run.cost <= 0.3


def test_a_timed_run_takes_no_stored_call_for_a_quick_one():
    arms = {"a": asking(ce.stored(Service().query))}
    ce.run(items(1), arms, None, grade)
    with pytest.raises(ce.InputError, match="timed offline"):
        ce.run(items(1), arms, None, grade, timing=True, offline=True)


class Sayer:
    def __init__(self, word):
        self.word = word

    def query(self, text):
        return self.word


def say(text, word):
    return word


@pytest.mark.parametrize(
    "made",
    [
        lambda word: functools.partial(say, word=word),
        lambda word: Sayer(word).query,
        lambda word: lambda text: word,
    ],
)
def test_a_later_run_gets_no_result_of_other_bound_values(made):
    def outputs(word, **settings):
        own = ce.stored(made(word))
        run = ce.run(items(2), {word: lambda item, _: own("q")}, None, lambda *_: True, **settings)
        return set(run.frame["output"])

    assert [outputs("one"), outputs("two")] == [{"one"}, {"two"}]
    assert outputs("one", offline=True) == {"one"}


@dataclass
class Depth:
    k: int


def described(text, setting):
    return getattr(setting, "name", None) or str(np.asarray(setting).tolist())


@pytest.mark.parametrize("bind", [partial, lambda f, setting: lambda text: f(text, setting)])
@pytest.mark.parametrize(
    "settings",
    [
        np.arange(2),
        [None, 0],
        [pd.DataFrame({"text": ["a"] * 50 + [word] + ["a"] * 50}) for word in "bc"],
        [["news"], ["news", "wiki"]],
        [{"k": (1,)}, {"k": (2,)}],
        [Depth(1), Depth(2)],
        [ce.Mock("yes", "one"), ce.Mock("yes", "two")],
    ],
)
def test_a_bound_setting_of_any_plain_kind_counts(bind, settings):
    for offline in (False, True):
        for setting in settings:
            own = ce.stored(bind(described, setting=setting))
            arms = {"own": lambda item, _, own=own: own("q")}
            run = ce.run(items(1), arms, None, lambda *_: True, offline=offline, overwrite=True)
            assert list(run.frame["output"]) == [described("q", setting)]


class Index:
    def __init__(self, k):
        self._k, self.calls = k, 0

    def search(self, text):
        self.calls += 1
        return self._k


def searcher(k):
    def search(text):
        return k

    return search


def outputs_of(function):
    own = ce.stored(function)
    arms = {"own": lambda item, _: own(item["id"])}
    return set(ce.run(items(2), arms, None, lambda *_: True, overwrite=True).frame["output"])


@pytest.mark.parametrize("made", [searcher, lambda k: Index(k).search])
def test_the_numbers_that_a_function_was_made_with_count(made):
    assert [set(map(int, outputs_of(made(k)))) for k in (3, 10)] == [{3}, {10}]


def test_a_log_or_a_counter_is_no_setting():
    log, index, calls = [], Index(3), 0

    def counted(text):
        nonlocal calls
        calls += 1
        return text

    for function in [lambda text: log.append(text) or text, index.search, counted] * 2:
        outputs_of(function)
    assert (len(log), index.calls, calls) == (2, 2, 2)


def test_a_stored_function_may_use_a_name_that_is_given_later():
    own = ce.stored(lambda text: later)
    later = "late"
    run = ce.run(items(1), {"own": lambda item, _: own("q")}, None, lambda *_: True)
    assert list(run.frame["output"]) == ["late"]


@pytest.mark.parametrize("states", [False, True])
def test_functions_within_each_other_may_cost_the_same(states):
    embed = ce.stored(lambda text: text, "embed", cost=0.01)
    search = ce.stored(lambda text: embed(text), "search", cost=0.01)
    if states:
        search = ce.stored(lambda text: Reply(embed(text), cost=0.01), "search")
    run = ce.run(items(10), {"rag": lambda item, _: search(item["id"])}, None, lambda *_: True)
    assert run.cost == pytest.approx(0.2)


def test_a_dry_run_says_that_it_lacks_a_functions_results():
    search, scorer = ce.stored(lambda text: ["a", "b", "c"]), ce.stored(lambda text: 1.0)
    arms = {"rag": lambda item, model: [model.ask(own).text for own in search(item["id"])]}
    run = ce.run(items(4), arms, "mock", lambda item, _: scorer(item["id"]), dry_run=True)
    assert run.estimate[0]["new calls"] == 4 and "may cost more" in repr(run)


def test_a_cap_is_reached_exactly():
    paid = ce.stored(lambda text: text, cost=0.1)
    arms = {"paid": lambda item, _: paid(item["id"])}
    assert len(ce.run(items(5), arms, None, lambda *_: True, max_cost=0.3).unfinished) == 2
