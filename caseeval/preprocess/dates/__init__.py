"""Find the expressions of date and time in a prompt, and say what each can mean."""
