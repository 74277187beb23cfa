"""All that speaks Bluesky: devices, plans, documents and Tiled."""
