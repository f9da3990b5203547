"""Which requests open alike, so that a provider's prompt cache pays."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from caseeval.models.messages import Request

SHORTEST = 800  # characters; no provider caches under 512 tokens, and tools bring a preamble


class Prefixes:
    """Writing to a cache costs more than not using it, so a prefix must have served two items."""

    def __init__(self) -> None:
        self._first_items: dict[int, str] = {}  # by the prefix's hash
        self._gates: dict[int, threading.Event] = {}  # of those that are shared; open once cached
        self._lock = threading.Lock()

    @contextmanager
    def marked(self, request: Request, item: str) -> Iterator[Request]:
        """The request to send. The first with a shared prefix goes alone, and fills the cache."""
        gate = own_gate = None
        with self._lock:
            for part, prefix in _prefixes(request):
                if self._first_items.setdefault(prefix, item) != item or prefix in self._gates:
                    own_gate = threading.Event()
                    gate = self._gates.setdefault(prefix, own_gate)
                    request = replace(request, cached=part)
                    break
        if gate and gate is not own_gate:
            gate.wait()
        try:
            yield request
        finally:
            if gate:
                gate.set()


def _prefixes(request: Request) -> Iterator[tuple[str, int]]:
    """The longest first. Providers read the tools, and then the system prompt."""
    tools = json.dumps(request.tools) if request.tools else ""
    for part, own in (("system", "".join(request.instructions)), ("tools", "")):
        if (own or part == "tools") and len(tools + own) >= SHORTEST:
            yield part, hash(tools + own)
