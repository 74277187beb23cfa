"""Every option, defined once. It loads fast, so that `--help` can use it."""
