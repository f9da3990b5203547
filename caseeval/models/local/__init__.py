"""Local models: the scorer and batching, written once, on two small engines.

A request goes from the `model` to its `owner` thread, which gathers a `batch`. There `prompts`
turns it into tokens, and `scoring` or `generation` runs them in the `tree`, on an engine.
"""
