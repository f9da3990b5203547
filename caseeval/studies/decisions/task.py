"""The prompt for a decision, and three ways to get an answer to it."""

import json
import math
from dataclasses import dataclass, field, replace
from string import ascii_uppercase
from typing import Any

from caseeval.errors import InputError, Invalid
from caseeval.models.portable import json_object
from caseeval.models.types import Json, Model

LABEL_ONLY = "Reply with the {kind} only."
AS_JSON = "Reply with only a JSON object that gives each {kind} a probability. The probabilities must sum to 1."
JSON_TOKENS = 192
MOST_ROTATIONS = 4


@dataclass(frozen=True)
class Task:
    instruction: str
    options: dict[str, str]  # label: description
    examples: list[list[str]] = field(default_factory=list)  # text and label
    letters: bool = False

    def __post_init__(self) -> None:
        if self.letters and len(self.options) > len(ascii_uppercase):
            raise InputError(
                f"{len(self.options)} options are more than there are letters. Use the labels themselves."
            )

    @property
    def keys(self) -> dict[str, str]:
        """What the model writes for each label."""
        return dict(
            zip(self.options, ascii_uppercase if self.letters else self.options, strict=False)
        )

    def messages(self, text: str, as_json: bool = False) -> list[Json]:
        """Examples are earlier turns: inside one turn, small models ignore them."""
        keys = self.keys
        lines = [
            f"{keys[label]}. " * self.letters + label + f": {about}" * bool(about)
            for label, about in self.options.items()
        ]
        rule = (AS_JSON if as_json else LABEL_ONLY).format(
            kind="letter" if self.letters else "category"
        )
        turns = [("system", "\n".join([f"{self.instruction} The categories are:", *lines, rule]))]
        for example, label in self.examples:
            spread = {
                key: 0.85 if own == label else round(0.15 / (len(keys) - 1), 3)
                for own, key in keys.items()
            }
            turns += [
                ("user", example),
                ("assistant", json.dumps(spread, ensure_ascii=False) if as_json else keys[label]),
            ]
        return [{"role": role, "content": content} for role, content in [*turns, ("user", text)]]

    def prompted_json(self, item: Json, model: Model) -> Json:
        text = model.ask(
            self.messages(item["text"], as_json=True), temperature=0, max_tokens=JSON_TOKENS
        ).text
        stated = json_object(text) or {}
        values: list[Any] = [stated.get(key) for key in self.keys.values()]
        numeric = len(stated) == len(values) and all(
            type(value) in (int, float) and 0 <= value <= 1 for value in values
        )
        if not numeric or not math.isclose(sum(values), 1, abs_tol=0.021):
            raise Invalid("The reply is not a probability for each option.", text)
        return self._decision([value / sum(values) for value in values])

    def one_token(self, item: Json, model: Model) -> Json:
        token = model.ask(
            self.messages(item["text"]), temperature=0, max_tokens=1, allow_cut=True
        ).text.strip()
        starting = [
            label
            for label, key in self.keys.items()
            if token and key.lower().startswith(token.lower())
        ]
        if len(starting) != 1:
            raise Invalid("The token does not start exactly one option.", token)
        return {"label": starting[0]}

    def direct(self, item: Json, model: Model) -> Json:
        reply = model.ask(self.messages(item["text"]), options=list(self.keys.values()))
        if not reply.logprobs:
            raise Invalid("The reply's first token starts no single option.", reply.text)
        return self._decision(reply.probabilities) | {
            "outside": reply.outside,
            "missing": reply.missing,
        }

    def rotated(self, item: Json, model: Model) -> Json:
        """Average over rotations of the option list, so that no option gains from its place in it."""
        listed = list(self.options.items())
        turns = min(len(listed), MOST_ROTATIONS)
        starts = [turn * len(listed) // turns for turn in range(turns)]
        scores = [
            replace(self, options=dict(listed[at:] + listed[:at])).direct(item, model)
            for at in starts
        ]
        return self._decision(
            [sum(own["probabilities"][label] for own in scores) / turns for label in self.options]
        )

    def _decision(self, probabilities: list[float]) -> Json:
        by_label = dict(zip(self.options, probabilities, strict=True))
        return {"label": max(by_label, key=by_label.__getitem__), "probabilities": by_label}


def grade(item: Json, output: Json) -> Json:
    return {"correct": output["label"] == item["label"]}
