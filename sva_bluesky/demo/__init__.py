"""The demos, and their facility on loopback: IOCs, Redis, the document proxy, the queueserver and Tiled."""
