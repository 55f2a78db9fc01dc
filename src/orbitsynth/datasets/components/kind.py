"""The declaration of the components dataset kind."""

from orbitsynth.pipeline.kinds import (
    POSE_EXPORTERS,
    QUALITY_OPTION,
    RENDERER_OPTION,
    SIZE_OPTION,
    CommandOption,
    DatasetKind,
)

KIND = DatasetKind(
    "components",
    "Generate labelled images of spacecraft components.",
    package=__package__,
    config=".config:ComponentsConfig",
    presets=".config:PRESETS",
    recipe=".recipe:build_recipe",
    reader=".reader:Components",
    preview=".preview:write_preview",
    exporters=POSE_EXPORTERS,
    views="orbitsynth.viewer.components:ComponentViews",
    validator="orbitsynth.validation.components.validator:ComponentsValidator",
    predictor="orbitsynth.models.yolov7_r.predictions",
    file_matcher=lambda _: 1,  # Any path that no other kind claims is read as images.
    groupings=".groupings:list_groupings",
    options=(
        CommandOption(
            "model", "3-D models of spacecraft; repeatable.", "FILE_OR_DIR", multiple=True
        ),
        SIZE_OPTION,
        CommandOption("backgrounds", "Images that replace the generated backgrounds.", "DIR"),
        QUALITY_OPTION,
        RENDERER_OPTION,
    ),
    objects={
        "model": ("model", "size_m", "fleet", "fleet_size_m"),
        "camera": ("camera",),
        "effects": (),
    },
)
