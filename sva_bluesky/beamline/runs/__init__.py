"""What a run's documents say about each reading."""
