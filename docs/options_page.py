"""The text of options.md, from the models in which the options are defined."""

import json

from sva_bluesky.config.analysis import AnalysisConfig
from sva_bluesky.config.axis import Axis
from sva_bluesky.config.campaign import CampaignConfig
from sva_bluesky.config.objectives import Objective, Target
from sva_bluesky.config.reduction import Reduction
from sva_bluesky.config.reference import options_of
from sva_bluesky.config.run import BeamlineConfig, DeviceConfig, RunConfig, SessionConfig
from sva_bluesky.queueserver import sections
from sva_bluesky.queueserver.campaign_file import CampaignFile

INTRO = """\
# Options

Python, the campaign file and the command line use the same names. An option that is unknown, or that
would have no effect, is refused before anything moves. `make reference` writes this page from the code.
"""
GROUPS = [
    (
        "The campaign",
        "For `Campaign`, `explore` and `[campaign]`. `start` is for `Campaign` alone.",
        options_of(CampaignConfig),
    ),
    (
        "An axis",
        "For `Axis` and `[[axes]]`. `explore` takes those from `speed` to `integer`, each as one value\n"
        "for every axis or as `{motor: value}`.",
        options_of(Axis),
    ),
    ("An axis's device", "For `explore`. `[[axes]]` takes `tolerance`.", options_of(DeviceConfig)),
    (
        "An objective",
        "For `Maximise`, `Minimise` and `Target`.",
        options_of(Target, ["goal"]) | options_of(Objective, ["goal"]),
    ),
    ("The pattern", "For `explore`, `[pattern]`, `analyse` and `read`.", options_of(Reduction)),
    ("The beamline", "For `explore`.", options_of(BeamlineConfig)),
    (
        "The session",
        "For `explore`. Those from `adjudicator` to `speedup` are also keys of a campaign file.",
        options_of(RunConfig),
    ),
    (
        "Past data",
        "For `analyse` and `sva analyse`. `read` takes those that say what to read.",
        options_of(AnalysisConfig, but=Reduction.model_fields),
    ),
    (
        "The campaign file",
        "For `sva check` and `sva run`, besides the session's keys above.",
        options_of(CampaignFile, but=SessionConfig.model_fields),
    ),
    *(
        (
            f"`{table}`",
            "A table of the campaign file.",
            options_of(model, but=("axis", "readback", "tolerance")),
        )
        for table, model in {
            "[[axes]]": sections.AxisSection,
            "[modes.NAME]": sections.ModeSection,
            "[shutter]": sections.ShutterSection,
            "[queue]": sections.QueueSection,
            "[documents]": sections.DocumentsSection,
            "[suggestions]": sections.SuggestionsSection,
            "[kafka]": sections.KafkaSection,
            "[tiled]": sections.TiledSection,
        }.items()
    ),
]


def shown(default):
    plain = isinstance(default, bool | int | float | str) and default == default and default != ""
    return f"`{json.dumps(default)}`" if plain else ""


def page():
    lines = [INTRO]
    for title, use, options in GROUPS:
        lines += [f"## {title}\n\n{use}\n", "| Option | Meaning | Default |", "|---|---|---|"]
        lines += [
            f"| `{name}` | {option.meaning} | {shown(option.default)} |" for name, option in options.items()
        ]
        lines.append("")
    return "\n".join(lines)
