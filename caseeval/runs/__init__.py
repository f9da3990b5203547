"""The runner, and what it stores."""
