"""A simulated beamline: caproto IOCs, and the samples that they measure."""

from sim_iocs.process import Simulator, launch
from sim_iocs.sample import InputError
from sim_iocs.samples import SAMPLES
from sim_iocs.series import read_series

__all__ = ["SAMPLES", "InputError", "Simulator", "launch", "read_series"]
