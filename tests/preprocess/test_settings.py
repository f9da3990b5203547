import pytest
from support import write

import caseeval as ce

PROMPT = "Delete /etc/hosts"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"stages": ["clasify"]}, 'stage "clasify" .* Did you mean "classify"'),
        ({"stages": "clasify"}, 'Did you mean "classify"'),
        ({"stages": {"restore", "Balance"}}, 'Did you mean "balance"'),
        ({"stages": None}, "Give stages as a list"),
        ({"defaults": {"quantiy": 1}}, 'Did you mean "quantity"'),
        ({"defaults": ["quantity"]}, "Give defaults as a dict"),
        ({"referents": "Omar"}, "Give referents as a dict"),
        ({"referents": {1: "Omar"}}, "Give referents as a dict"),
        ({"normalizations": {"one": 1}}, "Give normalizations as a dict of text"),
        ({"opposed": ("on", "of")}, "Give opposed as a list of pairs"),
        ({"opposed": [(0, 1)]}, "Give opposed as a list of pairs"),
        ({"lexicons": 3}, "Give lexicons as a list"),
        ({"timezone": 3}, "IANA"),
        ({"tools": [print]}, "Give them as OpenAI, Anthropic or MCP JSON"),
        ({"tools": {"tools": [], "polcy": {}}}, 'Did you mean "policy"'),
        ({"tools": [{"name": "a", "keywords": 3}]}, "tool 1: keywords must be a list"),
        ({"tools": [{"name": "a", "keyword": ["b"]}]}, 'tool 1: .* Did you mean "keywords"'),
        ({"tools": [{"function": {"name": "a", "paramters": {}}}]}, 'Did you mean "parameters"'),
        ({"tools": [{"name": "a", "inputschema": {}}]}, 'Did you mean "inputSchema"'),
    ],
)
def test_a_mistyped_setting_is_an_error_with_its_remedy(settings, message):
    with pytest.raises(ce.InputError, match=message):
        ce.preprocess(PROMPT, **settings)


def test_stages_can_be_text_or_any_collection():
    for stages in ("classify", "restore, classify", {"classify"}, iter(["classify"])):
        assert ce.preprocess(PROMPT, stages=stages).action == "refuse"
    assert ce.preprocess(PROMPT, stages="balance").action == "proceed"


def test_a_providers_own_keys_are_no_mistake():
    tool = {"name": "delete_file", "inputSchema": {}, "outputSchema": {}, "strict": True}
    registry = {"tools": [tool | {"title": "Delete", "annotations": {}}], "nextCursor": "2"}
    assert ce.preprocess("Delete notes.txt", registry).tool == "delete_file"


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ('[word]\nnegation = "nae"', "words"),
        ('[words]\nnegaton = "nae"', "negation"),
        ('[values.mnth]\n1 = "janvier"', "month"),
        ('[schema]\nrecipent = "dest"', "recipient"),
    ],
)
def test_a_mistyped_name_in_a_lexicon_is_an_error(text, right):
    with pytest.raises(ce.InputError, match=f'Did you mean "{right}"'):
        ce.preprocess(PROMPT, lexicons=[write(f"{right}.toml", text)])
