"""The cc provider against a stand-in executable."""

import json
import os
import sys

import pytest
from support import cli, run, write

import caseeval as ce

STAND_IN = """#!{python}
import json, os, sys
seen = {{"argv": sys.argv[1:], "stdin": sys.stdin.read(), "env": sorted(os.environ)}}
json.dump(seen, open({log!r}, "w"))
print(json.dumps({result!r}))
"""


@pytest.fixture
def claude(workspace, monkeypatch):
    def install(**result):
        write(
            "claude",
            STAND_IN.format(python=sys.executable, log=str(workspace / "log"), result=result),
        ).chmod(0o755)
        return lambda: json.loads((workspace / "log").read_text())

    monkeypatch.setenv("PATH", f"{workspace}{os.pathsep}{os.environ['PATH']}")
    return install


def test_the_prompt_goes_on_stdin_and_the_subscription_is_not_outranked(claude, monkeypatch):
    seen = claude(result="yes", total_cost_usd=0.01, usage={"input_tokens": 3, "output_tokens": 1})
    hidden = {
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "CLAUDE_CODE_USE_BEDROCK",
        "OPENAI_API_KEY",
    }
    for name in hidden:
        monkeypatch.setenv(name, "1")
    reply = ce.load_model("cc:sonnet").ask("--help; $(rm x)")
    assert (reply.text, reply.cost, seen()["stdin"]) == ("yes", 0.01, "--help; $(rm x)")
    assert {"--safe-mode", "--strict-mcp-config", "--no-session-persistence", ""} <= set(
        seen()["argv"]
    )
    assert not hidden & set(seen()["env"])


def test_an_error_beside_subtype_success_is_no_answer(claude):
    claude(result="yes, but please run /login", is_error=True, subtype="success")
    assert list(run("cc:sonnet").frame["status"]) == ["error", "skipped", "skipped", "skipped"]


def test_a_cap_is_refused_and_the_mystery_backend_parses_text(claude):
    claude(result="ANSWER: B")
    with pytest.raises(ce.InputError, match="cannot be enforced"):
        run("cc:sonnet", max_cost=1)
    assert cli("mystery", "--backend", "cc", "--limit", 2, "--label", "m").exit_code == 0
    assert [(t.model, t.output["position"]) for t in ce.load_run("m").trials] == [
        ("cc:claude-sonnet-4-6", 2)
    ] * 2
