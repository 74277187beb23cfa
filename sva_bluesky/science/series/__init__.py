"""One statistical model of a series of patterns along one axis. docs/explanation/method.md describes it."""
