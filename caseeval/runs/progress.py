"""A progress bar with the rate, errors and spend, on standard error."""

import sys
import threading

from tqdm import tqdm

from caseeval.runs.lane.lane import Lane
from caseeval.runs.trial import Trial


class Progress:
    def __init__(self, label: str, total: int, lanes: list[Lane]) -> None:
        self.lanes, self.errors, self._lock = lanes, 0, threading.Lock()
        live = sys.stderr.isatty() or "ipykernel" in sys.modules
        self.bar = tqdm(
            desc=label,
            total=total,
            unit="trial",
            delay=1,
            mininterval=0.5 if live else 10,
            smoothing=0,
        )

    def __call__(self, trial: Trial) -> None:
        with self._lock:
            self.errors += trial.status == "error"
            paid, unpriced = (
                sum(lane.paid for lane in self.lanes),
                sum(lane.unpriced for lane in self.lanes),
            )
            spend = (
                f"${paid:.4f}" if not unpriced else f"${paid:.4f} + unknown" if paid else "unknown"
            )
            self.bar.set_postfix_str(f"errors {self.errors}, spend {spend}", refresh=False)
            self.bar.update()
