"""Which suggestion may run, and which runs next."""
