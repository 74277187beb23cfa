"""From frames to patterns."""
