"""What the sample has been through on one axis: its lag, its hysteresis, and changes that do not reverse."""
