"""The declaration of the proximity dataset kind."""

from orbitsynth.pipeline.kinds import (
    POSE_EXPORTERS,
    QUALITY_OPTION,
    RENDERER_OPTION,
    SIZE_OPTION,
    CommandOption,
    DatasetKind,
)

KIND = DatasetKind(
    "proximity",
    "Generate close-range video with exact poses.",
    package=__package__,
    config=".config:ProximityConfig",
    recipe=".recipe:build_recipe",
    reader=".reader:Proximity",
    preview=".videos:write_preview",
    exporters={**POSE_EXPORTERS, "mp4": ".videos:export_videos"},
    validator="orbitsynth.validation.proximity.validator:ProximityValidator",
    views="orbitsynth.viewer.proximity:ProximityViews",
    options=(
        CommandOption(
            "scenario",
            "Only this trajectory.  [default: each in turn]",
            "v-bar|r-bar|fly-around|inspection",
        ),
        CommandOption("frames", "The frames over each whole trajectory.  [default: 30]", type=int),
        CommandOption(
            "model", "3-D models of spacecraft; repeatable.", "FILE_OR_DIR", multiple=True
        ),
        SIZE_OPTION,
        CommandOption(
            "calibration", "The camera's calibration.", "FILE", setting="camera.calibration"
        ),
        QUALITY_OPTION,
        RENDERER_OPTION,
    ),
    objects={
        "model": ("model", "size_m", "fleet"),
        "camera": ("camera",),
        "effects": (),
        "scenario": (
            "scenario",
            "model",
            "size_m",
            "fleet",
            "orbit",
            "target",
            "approach",
            "splits",
        ),
    },
)
