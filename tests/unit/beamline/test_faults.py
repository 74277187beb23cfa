"""Whether a fault is a lost connection is decided by the types of its causes."""

from importlib import import_module

import pytest
from bluesky.utils import FailedStatus
from ophyd.utils import StatusTimeoutError

from sva_bluesky.beamline.plans.faults import LOST, Fault, blaming
from sva_bluesky.states import Failure


def failure_of(error):
    with pytest.raises(Fault) as caught, blaming("moving x"):
        raise FailedStatus from error
    return caught.value.failure


@pytest.mark.parametrize(("module", "name"), [(module, name) for module in LOST for name in LOST[module]])
def test_each_library_has_its_errors_for_a_lost_connection(module, name):
    assert failure_of(getattr(import_module(module), name)("gone")) is Failure.UNREACHABLE


class ConnectorJammed(Exception):
    pass


@pytest.mark.parametrize("error", [ConnectorJammed(), RuntimeError("not connected"), StatusTimeoutError()])
def test_neither_a_name_nor_a_text_makes_a_lost_connection(error):
    assert failure_of(error) is Failure.DEVICE
