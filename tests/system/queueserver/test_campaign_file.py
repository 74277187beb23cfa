"""`sva init`, the campaign file and `sva check`."""

import re
import tomllib
from pathlib import Path

import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from sva_bluesky.cli.main import main
from sva_bluesky.errors import UserError
from sva_bluesky.queueserver.campaign_file import CampaignFile
from sva_bluesky.queueserver.forms import PlanForm, as_command

TEMPLATE = (Path(__file__).parents[3] / "sva_bluesky/queueserver/template.toml").read_text()
EVERY_OPTION = re.sub(r'(?m)^#(?!topics = \["pdf.bluesky.run|watch_only|fly)(?=\S)', "", TEMPLATE)
ANYTHING = st.recursive(
    st.booleans() | st.integers(-(10**30), 10**30) | st.floats() | st.text(max_size=5),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.text(max_size=3), values, max_size=3),
    max_leaves=4,
)


def test_init_writes_a_valid_file_once(tmp_path, capsys):
    path = tmp_path / "campaign.toml"
    assert main(["init", str(path)]) == 0
    assert CampaignFile.read(path).folder == tmp_path / "my-sample"
    path.write_text(EVERY_OPTION, encoding="utf-8-sig", newline="\r\n")
    assert main(["init", str(path)]) == 2 and "exists" in capsys.readouterr().err
    file = CampaignFile.read(path)
    assert file.pattern.poni == str(tmp_path / "ceo2.poni") and file.plan and file.suggestions


def test_the_docs_examples_are_valid(examples):
    whole, *parts = map(tomllib.loads, examples("queueserver.md", "toml"))
    parts += map(tomllib.loads, examples("servers.md", "toml"))
    assert len([CampaignFile.of(whole | part) for part in ({}, *parts)]) > 8


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sample =", "sampel =", "there is no option sampel. Did you mean sample?"),
        ("num = 40", "budget = 40", "campaign: there is no option budget. Did you mean budget_s?"),
        ("num = 40", "", "when to stop"),
        ("num = 40", 'num = "40"', "campaign.num must be"),
        ("num = 40", "num = 4,0", "line"),
        ("num = 40", 'num = 40\nconstraints = ["temperature <= 100"]', "temperature <= 100"),
        ("low = 150", "low = 450", "low (450) must be below high"),
        ("low = 150", "low = 150\nsped = 1", "axes.1: there is no option sped"),
        ("#poni", "pony", "pattern: there is no option pony. Did you mean poni?"),
        ("#pickle = true", 'pickle = "no"', "documents.pickle"),
        ("num = 40", 'num = 40\nacquisition = "pi"', "acquisition would have no effect"),
        ("num = 40", "num = 40\nstart = { temperature = 200 }", "campaign: there is no option start"),
        ("low = 150", "low = 150\nbackoff = 5", "backoff would have no effect"),
        ("low = 150", "low = 150\nspeed = -1", "axes.1: temperature: speed must be"),
        ("low = 150", "low = 150\nreadback = 'T'", "axes.1: there is no option readback"),
        ("#[kafka]\n#file", "[kafka]\nfile", "[kafka] would have no effect"),
        ("#[kafka]", "[kafka]", "kafka: give either file"),
        ('#[companions.survey]\n#strategy = "sobol"', "[companions.a]\nseed = -1", "companions.a: seed must"),
        ("tcp://localhost", "localhost", "queue.address: give an address that begins with tcp://"),
        ("#topics", "topics", "either zmq"),
        ("tcp://localhost", "https://me:secret@localhost", "from the environment"),
        ("#[plan]\n#name", "[plan]\nname", 'must hold "{temperature}"'),
    ],
)
def test_a_mistake_is_named(tmp_path, capsys, old, new, message):
    (path := tmp_path / "campaign.toml").write_text(TEMPLATE.replace(old, new, 1))
    with pytest.raises(UserError, match=re.escape(message)) as refusal:
        CampaignFile.read(path)
    assert str(path) in str(refusal.value) and "secret" not in str(refusal.value)


def places(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from places(value)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.data(), ANYTHING)
def test_any_value_anywhere_is_taken_or_refused_plainly(data, value):
    plan = {"suggestion_uid": "s", "plan_name": "go", "plan_args": [[1.5]], "plan_kwargs": {"md": {}}}
    message = {"agent_name": "a", "uid": "u", "suggestions": {"pdf": [plan]}}
    forms = {"go": PlanForm(name="go", args=[["{x}"]])}
    for whole, read in (
        (tomllib.loads(EVERY_OPTION), CampaignFile.of),
        (message, lambda m: as_command(m, "pdf", forms)),
    ):
        node, key = data.draw(st.sampled_from(list(places(whole))))
        node[key] = value
        try:
            read(whole)
        except UserError as error:
            assert str(error)


@pytest.fixture
def checked(tables, tmp_path, capsys):
    def run():
        (path := tmp_path / "campaign.toml").write_text(tomli_w.dumps(tables))
        status = main(["check", str(path)])
        return status, [line for line in capsys.readouterr().out.splitlines() if "FAILED" in line]

    return run


def test_check_passes_a_good_file_and_then_names_a_changed_setting(
    stack, tables, checked, operator, start, monkeypatch
):
    monkeypatch.setattr("sva_bluesky.queueserver.check.LISTEN_S", 0)
    assert checked() == (0, []) and not Path(tables["folder"]).exists()
    assert not operator.call("history_get")["items"] and not operator.call("queue_get")["items"]
    tables["campaign"]["num"] = 1
    start(tables).finish()
    stack.wait_stored()
    tables["campaign"]["num"] = 2
    assert checked() == (0, [])
    tables["axes"][0]["high"] = 800
    assert "high was 900" in checked()[1][0]
    with pytest.raises(UserError, match="high was 900"):
        start(tables)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"axes": [{"name": "temperature", "device": "cryostream", "low": 300, "high": 9000}]},
            "device's limits",
        ),
        (
            {"axes": [{"name": "kelvin", "device": "cryostream", "low": 300, "high": 900}]},
            "'kelvin', is not among",
        ),
        ({"detectors": ["pilatus"]}, "pilatus is not among the devices"),
        ({"pattern": {"pattern": "image"}}, "spectrometer_intensity"),
        ({"plan": {"name": "melt", "args": ["{temperature}"]}}, "'melt' is not in the list of allowed plans"),
        ({"plan": {"name": "heat_and_count", "kwargs": {"celsius": "{temperature}"}}}, "kelvin"),
        ({"folder": f"{__file__}/campaign"}, "Not a directory"),
    ],
)
def test_check_names_what_would_not_work(tables, checked, monkeypatch, change, message):
    monkeypatch.setattr("sva_bluesky.queueserver.check.LISTEN_S", 0)
    tables |= change
    status, failures = checked()
    assert status == 2 and message in failures[0]


SETPOINT = {
    "name": "temperature_setpoint",
    "device": "cryostream.setpoint",
    "low": 300,
    "high": 900,
    "speed": 1,
}
MODES = {f"for_{s}_s": {"seconds": s, "set": {"spectrometer.acquire_time": s}} for s in (1, 9)}


@pytest.mark.parametrize(
    ("forbidden", "change", "named"),
    [
        ("cryostream.setpoint", {"axes": [SETPOINT]}, "cryostream.setpoint"),
        (":^cryostream$", {}, "cryostream"),
        ("spectrometer.acquire_time", {"modes": MODES, "campaign": {"num": 4}}, "spectrometer.acquire_time"),
        (
            "cryostream.setpoint",
            {"plan": {"name": "mv", "args": ["cryostream.setpoint", "{temperature}"]}},
            "cryostream.setpoint",
        ),
    ],
)
def test_a_device_that_the_permissions_exclude_is_named(
    tables, checked, operator, start, monkeypatch, forbidden, change, named
):
    monkeypatch.setattr("sva_bluesky.queueserver.check.LISTEN_S", 0)
    usual = operator.call("permissions_get")["user_group_permissions"]
    groups = usual["user_groups"]
    narrow = groups | {"narrow": groups["primary"] | {"forbidden_devices": [forbidden]}}
    operator.call("permissions_set", user_group_permissions={"user_groups": narrow})
    tables |= change
    refusal = f"{named} is not among the devices that the agent's group may use"
    try:
        assert checked() == (0, [])
        tables["queue"]["group"] = "narrow"
        assert checked()[1][0].endswith(refusal)
        with pytest.raises(UserError, match=refusal):
            start(tables)
    finally:
        operator.call("permissions_set", user_group_permissions=usual)
