"""The declaration of the debris dataset kind."""

from orbitsynth.pipeline.kinds import CommandOption, DatasetKind

KIND = DatasetKind(
    "debris",
    "Generate radar and optical tracks of debris, with labelled conjunctions.",
    package=__package__,
    config=".config:DebrisConfig",
    presets=".config:PRESETS",
    recipe=".recipe:build_recipe",
    reader=".reader:Debris",
    preview=".preview:write_preview",
    exporters={
        "cdm": ".export_ccsds:write_cdms",
        "kelvins": ".export_series:write_kelvins",
        "oem": ".export_ccsds:write_oems",
        "tdm": ".export_ccsds:write_tdms",
        "csv": ".export_csv:write_tables",
        "detections": ".export_csv:write_detections",
    },
    views="orbitsynth.viewer.debris:create_debris_views",
    validator="orbitsynth.validation.debris.validator:DebrisValidator",
    predictor="orbitsynth.models.g_fold.predictions",
    rewriter=".rewriting:rewrite_blocks",
    options=(
        CommandOption("scenario", "The force regime.  [default: nominal]", "nominal|high-dynamics"),
        CommandOption("catalog", "Real objects, from a TLE, 3LE or OMM file.", "FILE"),
    ),
)
