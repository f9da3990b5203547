"""Which of a request's open findings a user's answer settles."""

from caseeval.preprocess.answers.settling import Inquiry

__all__ = ["Inquiry"]
