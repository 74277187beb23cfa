"""An axis whose readback is on a detector, through the real manager."""

import numpy as np
import pytest

from sva_bluesky.beamline.simulated import connect

pytestmark = pytest.mark.usefixtures("no_picture")


@pytest.mark.parametrize("fly", [False, True], ids=["steps", "flying"])
def test_the_sample_is_20_k_colder_than_the_gas(stack, tables, start, fly):
    cryostream = connect(stack.simulator.port).cryostream
    cryostream.move(430)
    tables["detectors"].append("sample_T")
    tables["axes"] = [{"name": "sample_T", "device": "cryostream", "low": 410, "high": 470, "fly": fly}]
    tables["campaign"] = {"num": 3, "strategy": "grid"}
    service = start(tables)
    assert service.finish() == "ended"
    read = [m.position["sample_T"] for m in service.read("measurements")]
    if fly:
        asked = [d.proposal.position["sample_T"] for d in service.read("decisions")]
        np.testing.assert_allclose(sorted(read), sorted(asked), atol=3)
    else:
        np.testing.assert_allclose(sorted(read), [410, 440, 450], atol=1)
        assert service.read("get", name="reach")["sample_T"] == pytest.approx([410, 450], abs=1)
    assert cryostream.setpoint.get() <= 470
