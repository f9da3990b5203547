"""One model's path to a reply: store, retry, limiter, budget, adapter."""
