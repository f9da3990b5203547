"""What the studies ask, and the keys that replies are stored under. A change makes users pay again.

The keys of hosted models and of SmolLM2 are checked by the reruns in test_saved_files.py.
"""

import pytest
from released import observe, programs

KEYS, BODIES = observe.recorded("keys"), observe.recorded("bodies")


@pytest.mark.parametrize("name", programs.KEYED)
def test_mocks_and_a_users_local_model_get_the_released_keys(name):
    run = programs.KEYED[name](programs.without_a_server())
    assert run.complete
    assert observe.keys(run) == KEYS[name]


@pytest.mark.parametrize("name", programs.ON_THE_WIRE)
def test_a_study_sends_the_released_bodies(name, server):
    assert observe.bodies(name, server) == BODIES[name]
