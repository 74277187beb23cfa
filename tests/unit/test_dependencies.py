"""The declared dependencies agree with the versions that are tested, and with what the code imports."""

import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
WHOLE, WORKER = (
    tomllib.loads((folder / "pyproject.toml").read_text())["project"] for folder in (ROOT, ROOT / "worker")
)


def required(project):
    extras = [each for name, each in project.get("optional-dependencies", {}).items() if name != "dev"]
    requirements = (Requirement(line) for lines in (project["dependencies"], *extras) for line in lines)
    return {canonicalize_name(each.name): each.specifier for each in requirements}


def pins(lock):
    pairs = (line.split("==") for line in (ROOT / lock).read_text().split())
    return {canonicalize_name(name): version for name, version in pairs}


@pytest.mark.parametrize(
    ("project", "oldest"), [(WHOLE, "requirements-oldest.lock"), (WORKER, "worker/requirements.lock")]
)
def test_each_range_begins_at_the_oldest_tested_version_and_holds_the_newest(project, oldest):
    old, new = pins(oldest), pins("requirements.lock")
    for name, versions in required(project).items():
        assert f">={old[name]}" in map(str, versions) and new[name] in versions, name


def test_the_manual_gives_the_true_lower_bounds():
    rows = re.findall(
        r"^\| (\S+) \| ([\d.]+) \|$", (ROOT / "docs/how-to/install.md").read_text(), re.MULTILINE
    )
    assert rows and {(canonicalize_name(n), v) for n, v in rows} <= pins("requirements-oldest.lock").items()


def test_each_package_that_the_code_imports_is_declared():
    text = "".join(
        path.read_text() for top in ("sva_bluesky", "sim_iocs") for path in (ROOT / top).rglob("*.py")
    )
    modules = set(
        re.findall(r"^ *(?:import (?=[\w.]+( as \w+)?(?:  #.*)?$)|from (?=[\w.]+ import))(\w+)", text, re.M)
    )
    owners = packages_distributions()
    # distributed is an extra of dask. The last two are imported only where the user's own code has them.
    own = {"sva_bluesky", "sim_iocs", "distributed", "IPython", "ophyd_async"}
    for module in {module for _, module in modules} - sys.stdlib_module_names - own:
        assert set(map(canonicalize_name, owners[module])) & required(WHOLE).keys(), module


def test_the_worker_is_the_same_release_and_loads_nothing_heavy():
    assert WORKER["version"] == WHOLE["version"]
    modules = ", ".join(f"sva_bluesky.beamline.{name}" for name in ("worker", "wire", "cryostream"))
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"dask", "fastapi", "h5py", "pandas", "pyFAI", "scipy", "tiled", "torch"}
