"""The declaration of the survey dataset kind."""

from orbitsynth.pipeline.kinds import CommandOption, DatasetKind

KIND = DatasetKind(
    "survey",
    "Generate telescope frames of star fields, with labelled satellites.",
    package=__package__,
    config=".config:SurveyConfig",
    presets=".config:PRESETS",
    recipe=".recipe:build_recipe",
    reader=".reader:Survey",
    preview=".preview:write_preview",
    exporters={name: f".exports:write_{name}" for name in ("fits", "satnet", "coco", "yolo")},
    validator="orbitsynth.validation.survey.validator:SurveyValidator",
    views="orbitsynth.viewer.survey:SurveyViews",
    options=(
        CommandOption("catalog", "Real objects, from a TLE, 3LE or OMM file.", "FILE"),
        CommandOption("stars", "A CSV star catalogue that replaces the built-in stars.", "FILE"),
        CommandOption("site", "The telescope's position.", "LAT,LON[,HEIGHT_M]"),
        CommandOption(
            "tracking", "What the mount follows.  [default: mixed]", "sidereal|rate|mixed"
        ),
        CommandOption("frames", "The number of frames of each field.  [default: 4]", type=int),
    ),
    objects={"effects": ()},
)
