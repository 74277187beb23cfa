"""From patterns to a few coordinates, without noise, flux or stray frames."""
