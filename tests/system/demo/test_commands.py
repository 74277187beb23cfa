"""The `sva` command as a process: how it starts, and how it ends."""

import subprocess
import sys

import pytest

HEAVY = {"numpy", "scipy", "torch", "bluesky", "tiled", "matplotlib"}


def python(*words):
    return subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True)


def test_no_help_loads_anything_heavy():
    result = python(
        "-c",
        "import sys; from sva_bluesky.cli.main import COMMANDS, main\n"
        "assert main(['--help']) == 0 and 'pydantic' not in sys.modules\n"
        "for path, _ in COMMANDS: assert main([path.partition(':')[2], '--help']) == 0\n"
        "print(*sys.modules, file=sys.stderr)",
    )
    assert result.returncode == 0 and result.stdout.count("Usage: sva") == 15, result.stderr
    assert not HEAVY & set(result.stderr.split())


@pytest.mark.parametrize(("error", "status"), [("UserError", 2), ("PermissionError", 2), ("ValueError", 1)])
def test_only_a_users_mistake_exits_with_2_and_a_bug_shows_its_traceback(tmp_path, error, status):
    result = python(
        "-c",
        "import sys; from sva_bluesky import UserError; from sva_bluesky.cli import main, service\n"
        f"def fail(text): raise {error}('the cause')\n"
        "service.say = fail; sys.exit(main.main())",
        *("init", tmp_path / "campaign.toml"),
    )
    assert result.returncode == status and result.stderr.endswith(": the cause\n")
    assert ("Traceback" in result.stderr) == (status == 1)
