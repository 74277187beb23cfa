"""A campaign's folder: its settings, journal, exports and Tiled store."""
