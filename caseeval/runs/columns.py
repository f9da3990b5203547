"""The columns of a run's table, besides its scores."""

KEYS = ("item", "arm", "model", "repeat", "status", "output")
MEASURES = (
    *("calls", "stored_calls"),
    *("input_tokens", "output_tokens", "tokens"),
    *("cost", "latency", "batched", "error"),
)
JUDGE_MEASURES = ("judge_calls", "judge_tokens", "judge_cost")  # only where a judge was asked
COSTS = ("calls", "tokens", "cost", "latency")  # the measures that can be compared
