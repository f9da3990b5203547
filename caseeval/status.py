"""How a reply or a trial ended. `runs/counting.py` decides what each counts as."""

from typing import Literal, get_args

ReplyStatus = Literal["ok", "invalid", "truncated"]
Status = Literal["ok", "invalid", "truncated", "error", "skipped"]

STATUSES: tuple[Status, ...] = get_args(Status)
UNUSABLE: tuple[Status, ...] = ("invalid", "truncated")  # the model's doing
UNFINISHED: tuple[Status, ...] = ("error", "skipped")  # not the model's doing
