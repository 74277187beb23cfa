"""Data taken without the agent: from any source to measurements, and to a folder of answers."""
