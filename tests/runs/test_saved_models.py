"""Which model bare `local` means, and revisions. The downloads are stubs, and replies scripted."""

import json
import pickle
import shutil

import huggingface_hub
import pytest
from released import programs, replay
from released.observe import SAMPLES
from support import SMALL, run

import caseeval as ce
from caseeval.models import local
from caseeval.models.messages import Reply

GRANITE = "ibm-granite/granite-4.0-350m"
MAIN, OLDER = "a" * 40, "b" * 40


@pytest.fixture
def hub(workspace, monkeypatch):
    """Every model has two commits, and the tag v1 on the older one."""
    commits = {None: MAIN, MAIN: MAIN, "v1": OLDER, OLDER: OLDER}

    def download(name, revision, **_):
        folder = workspace / f"models--{name.replace('/', '--')}" / "snapshots" / commits[revision]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "model.safetensors").touch()
        (folder / "tokenizer.json").touch()
        return folder

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", workspace)
    monkeypatch.setattr(local, "APPLE_SILICON", False)
    monkeypatch.setattr(
        local.LocalModel, "complete_all", lambda _, asked: [Reply("yes", cost=0.0) for _ in asked]
    )
    return commits


def saved_under_the_former_default(monkeypatch, **settings):
    with monkeypatch.context() as patch:
        patch.setattr(local, "CPU_DEFAULT", SMALL)
        return run("local", **settings)


def models(result):
    return list(result.record["design"]["models"])


def test_a_new_run_takes_granite(hub):
    assert models(run("local")) == [f"local:{GRANITE}"]


@pytest.mark.parametrize(
    "settings",
    [{"label": "mine"}, {"out": "mine.json"}, {"label": "mine", "timing": True}],
    ids=str,
)
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_saved_run_keeps_its_model(hub, monkeypatch, capsys, settings, overwrite):
    first = saved_under_the_former_default(monkeypatch, **settings)
    for _ in range(2):
        again = run("local", overwrite=overwrite, **settings)
        assert (models(again), again.path) == ([f"local:{SMALL}"], first.path)
    assert f"name it: local:{GRANITE}" in capsys.readouterr().err


def test_a_saved_run_keeps_its_revision_when_the_download_moves_on(hub, monkeypatch):
    saved_under_the_former_default(monkeypatch, label="mine")
    hub[None] = OLDER
    identities = run("local", count=6, label="mine").record["design"]["models"]
    assert identities[f"local:{SMALL}"]["revision"] == MAIN


def test_a_saved_run_gains_the_default_beside_its_named_model(hub, monkeypatch):
    saved_under_the_former_default(monkeypatch, label="mine")
    grown = run(["local", f"local:{SMALL}"], label="mine")
    assert models(grown) == [f"local:{GRANITE}", f"local:{SMALL}"]


def test_a_run_that_named_the_former_default_does_not_capture_local(hub):
    run(f"local:{SMALL}")
    assert models(run("local")) == [f"local:{GRANITE}"]


def test_a_run_file_of_the_release_keeps_its_model(workspace, small):
    replay.require_the_recorded_weights([programs.SMOL])
    (workspace / "reports").mkdir()
    shutil.copy(SAMPLES / "decisions" / "decisions-75da92d2.json", "reports/mine.json")
    planned = run("torch", label="mine", dry_run=True, overwrite=True)
    assert models(planned) == [programs.SMOL]


@pytest.mark.parametrize("bare", ["local", "torch"])
def test_a_calibration_keeps_its_model(small, bare):
    replay.require_the_recorded_weights([programs.SMOL])
    decide = ce.load_calibration(SAMPLES / "decisions" / "calibration-smol.json", bare)
    assert decide.model.name == programs.SMOL


def test_a_revision_is_in_the_name_the_identity_and_the_methods(hub):
    model = ce.load_model("torch:lab/model@v1")
    result = run(model)
    assert result.record["design"]["models"]["torch:lab/model@v1"]["revision"] == OLDER
    assert f"torch:lab/model@v1 (revision {OLDER[:12]}" in result.methods()
    assert pickle.loads(pickle.dumps(model)).identity() == model.identity()
    assert ce.load_model(f"torch:lab/model@{OLDER[:12]}").identity() == model.identity()


def test_two_revisions_of_a_model_share_no_replies(hub):
    result = run(["torch:lab/model@v1", "torch:lab/model"], count=1)
    assert len({call.key for trial in result.trials for call in trial.calls}) == 2


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("local:lab/model@v9", 'Revision "v9" of "lab/model" is not available'),
        ("local:lab/model@", "names no revision"),
        ("local:.@v1", "is a folder, which has no revisions"),
    ],
)
def test_a_revision_that_cannot_be_had_is_refused(hub, spec, message):
    with pytest.raises(ce.InputError, match=message):
        run(spec)


def test_a_folder_may_have_an_at_sign_in_its_name(workspace):
    (workspace / "step@200").mkdir()
    for name in ("config.json", "tokenizer.json"):
        (workspace / "step@200" / name).write_text(json.dumps({}))
    assert ce.load_model("torch:step@200").identity()["model"] == "step@200"
