"""Check a call that a model proposes: its schema, its permissions and the source of its values."""

from caseeval.preprocess.calls.guard import check_call

__all__ = ["check_call"]
