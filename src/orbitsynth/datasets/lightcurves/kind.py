"""The declaration of the lightcurves dataset kind."""

from orbitsynth.pipeline.kinds import SIZE_OPTION, CommandOption, DatasetKind

KIND = DatasetKind(
    "lightcurves",
    "Generate light curves from ground telescopes, with classes and rotations.",
    package=__package__,
    config=".config:LightCurvesConfig",
    presets=".config:PRESETS",
    recipe=".recipe:build_recipe",
    reader=".reader:LightCurves",
    preview=".preview:write_preview",
    exporters={"mmt": ".exports:write_mmt", "csv": ".exports:write_csv"},
    validator="orbitsynth.validation.lightcurves.validator:LightCurvesValidator",
    views="orbitsynth.viewer.lightcurves:LightCurveViews",
    options=(
        CommandOption(
            "model",
            "3-D models that replace the sampled shapes; repeatable.",
            "FILE_OR_DIR",
            multiple=True,
        ),
        SIZE_OPTION,
        CommandOption("orbit", "A TLE, OMM or ephemeris that replaces the sampled orbits.", "FILE"),
        CommandOption("object", "The object in --orbit, if it holds several.", "NAME_OR_NUMBER"),
        CommandOption("site", "The telescope's position.", "LAT,LON[,HEIGHT_M]"),
        CommandOption(
            "times", "The times of the exposures, which replace the sampled passes.", "FILE"
        ),
    ),
    objects={"model": ("model", "size_m")},
)
