"""A point that the beamline's own plan measures."""
