"""What the studies ask, and the keys that replies are stored under. A change makes users pay again.

The keys of hosted models and of SmolLM2 are checked by the reruns in test_saved_files.py.
"""

import re

import pytest
from released import observe, programs

KEYS, BODIES = observe.recorded("keys"), observe.recorded("bodies")
# The release scored options here that a model would not write. Only those requests differ.
REWORDED = ("sweep", "sweep-arabic", "modes")


@pytest.mark.parametrize("name", programs.KEYED)
def test_mocks_and_a_users_local_model_get_the_released_keys(name):
    run = programs.KEYED[name](programs.without_a_server())
    assert run.complete
    found, released = observe.keys(run), KEYS[name]
    assert list(found) == list(released)
    for trial, place in zip(run.trials, found, strict=True):
        for call, key in zip(trial.calls, released[place], strict=True):
            is_reworded = name in REWORDED and call.request.options
            assert is_reworded or call.key == key, place


@pytest.mark.parametrize("name", programs.ON_THE_WIRE)
def test_a_study_sends_the_released_bodies(name, server):
    assert sorted(map(as_released, observe.bodies(name, server))) == BODIES[name]


def as_released(sent):
    """Less what the providers now need: no storing, five candidates, and a mark for the cache."""
    sent = sent.replace(', "store": false', "").replace('"top_logprobs": 5', '"top_logprobs": 20')
    return re.sub(r'\[\{"type": "text", "text": (".*?"), "cache_control": \{.*?\}\}\]', r"\1", sent)
