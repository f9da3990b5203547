"""Standard benchmarks: lm-evaluation-harness's tasks as items, an arm and a grader."""
