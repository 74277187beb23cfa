"""The agent as a service beside bluesky-queueserver."""
