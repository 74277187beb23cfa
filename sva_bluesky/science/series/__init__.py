"""One statistical model of a series of patterns along one axis. docs/method.md describes it."""
