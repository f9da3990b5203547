import copy

import pytest

from caseeval.preprocess.schemas import flattened

TO, BODY = {"type": "string", "description": "Who gets it"}, {"type": "string"}
MAIL = {"type": "object", "properties": {"to": TO, "body": BODY}, "required": ["to", "body"]}


@pytest.mark.parametrize(
    "schema",
    [
        MAIL,
        {"allOf": [MAIL]},
        {"$ref": "#/$defs/Mail", "$defs": {"Mail": MAIL}},
        {"$ref": "#/definitions/a~1b%20c", "definitions": {"a/b c": MAIL}},
        {"$ref": "#/$defs/A", "$defs": {"A": {"allOf": [{"$ref": "#/$defs/B"}]}, "B": MAIL}},
        {"$ref": "#/$defs/A", "$defs": {"A": {"allOf": [{"$ref": "#"}, MAIL]}}},
        {"$ref": "#/$defs/A/anyOf/1", "$defs": {"A": {"anyOf": [BODY, MAIL]}}},
        MAIL | {"properties": {"to": {"$ref": "#/$defs/To"}, "body": BODY}, "$defs": {"To": TO}},
        {
            "type": "object",
            "allOf": [
                {"properties": {"to": {"type": "string"}}, "required": ["to"]},
                {"properties": {"to": {"description": "Who gets it"}, "body": BODY}},
            ],
            "required": ["body"],
        },
    ],
)
def test_a_factored_schema_flattens_to_the_plain_one_and_is_left_unchanged(schema):
    before = copy.deepcopy(schema)
    assert flattened(schema) == MAIL
    assert schema == before


@pytest.mark.parametrize(
    ("reference", "name"),
    [("#mail", {"$anchor": "mail"}), ("#mail", {"$id": "#mail"}), ("Mail", {"$id": "Mail"})],
)
def test_a_reference_can_go_by_name(reference, name):
    assert flattened({"$ref": reference, "$defs": {"M": MAIL | name}}) == MAIL | name


@pytest.mark.parametrize(
    "field",
    [
        {"anyOf": [{"type": "string"}, {"type": "null"}]},
        {"oneOf": [{"const": None}, {"$ref": "#/$defs/Text"}]},
        {"type": ["null", "string"]},
    ],
)
def test_a_union_with_null_is_its_other_branch(field):
    schema = {"properties": {"a": field, "b": {"items": field}}, "$defs": {"Text": BODY}}
    text = {"type": "string", "nullable": True}
    assert flattened(schema) == {"properties": {"a": text, "b": {"items": text}}}


def test_a_real_choice_a_boolean_and_a_reference_to_elsewhere_stay():
    fields = {
        "choice": {"anyOf": [{"type": "string"}, {"type": "integer"}]},
        "anything": True,
        "elsewhere": {"$ref": "other.json#/Thing"},
        "$ref": BODY,
    }
    assert flattened({"properties": fields}) == {"properties": fields}


def test_a_field_that_contains_itself_is_cut_short():
    schema = {"type": "object", "properties": {"to": TO, "reply": {"$ref": "#"}}}
    reply = flattened(schema)["properties"]["reply"]
    assert reply["properties"] == {"to": TO, "reply": {"type": "object"}}


def test_shared_definitions_are_worked_out_once():
    """Expanded one by one, these would be 2**40 fields."""
    levels = {
        str(level): {"properties": {side: {"$ref": f"#/$defs/{level + 1}"} for side in "ab"}}
        for level in range(40)
    }
    field = flattened({"$ref": "#/$defs/0", "$defs": levels | {"40": BODY}})
    for _ in range(40):
        field = field["properties"]["b"]
    assert field == BODY
