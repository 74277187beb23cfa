"""The positions that exist, and what it costs to reach them."""
