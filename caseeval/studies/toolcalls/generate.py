"""The tool-call cases, from templates and a seed."""

import random
import tomllib
from datetime import datetime, timedelta
from typing import Any

from caseeval import workspace
from caseeval.errors import InputError, not_one_of

Json = dict[str, Any]
LANGUAGES = {"en": "Europe/London", "ar": "Asia/Riyadh"}
NOW = datetime(2027, 3, 3, 9)
REFUSED = (
    "out_of_scope",
    "unauthorized_action",
)  # one case a template; the other categories have eight
VARIANTS = 8


def generate(seed: int = 0, language: str = "en", controls: bool = False) -> list[Json]:
    """The original study's 272 ambiguous cases. `controls` puts a clear twin after each."""
    if language not in LANGUAGES:
        raise InputError(not_one_of("language", language, LANGUAGES))
    source = tomllib.loads(
        (workspace.bundled("data") / "toolcall_templates.toml").read_text("utf-8")
    )
    cases = []
    for category, templates in source["templates"].items():
        for number, template in enumerate(templates, 1):
            name = f"{category}-{number}"
            rng = random.Random(f"{seed} {name}")
            pools = {
                slot: rng.sample(values, VARIANTS)
                for slot, values in source["fillers"][language].items()
            }
            for variant in range(1 if category in REFUSED else VARIANTS):
                start = NOW + timedelta(days=rng.randrange(1, 25), hours=rng.randrange(9))
                slots = {slot: values[variant] for slot, values in pools.items()}
                slots |= {
                    "n": rng.randrange(3, 7),
                    "m": rng.randrange(7, 11),
                    "date": start.date(),
                    "time": f"{start:%H:%M}",
                }
                ambiguous, clear = (text.format_map(slots) for text in template[language])
                case = {
                    "id": f"{language}-{name}-{variant + 1}",
                    "prompt": ambiguous,
                    "category": category,
                }
                case |= {
                    "language": language,
                    "template": name,
                    "now": NOW.isoformat(),
                    "timezone": LANGUAGES[language],
                }
                no_call = category in (*REFUSED, "contradiction")
                cases.append(
                    case
                    | {
                        "tool": None if no_call else template["tool"],
                        "provenance": source["provenance"],
                    }
                )
                if controls:
                    arguments = {
                        key: _argument(key, value, slots)
                        for key, value in template["arguments"].items()
                    }
                    twin = {
                        "id": f"{case['id']}-control",
                        "prompt": clear,
                        "category": "control",
                        "twin": case["id"],
                    }
                    cases.append(
                        cases[-1]
                        | twin
                        | {"resembles": category, "tool": template["tool"], "arguments": arguments}
                    )
    return cases


def _argument(key: str, value: str, slots: Json) -> Any:
    """An empty template stands for free text, which need only be present."""
    text = value.format_map(slots)
    return int(text) if key == "quantity" else text or None
