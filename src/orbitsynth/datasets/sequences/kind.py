"""The declaration of the sequences dataset kind."""

from orbitsynth.pipeline.kinds import (
    QUALITY_OPTION,
    RENDERER_OPTION,
    SIZE_OPTION,
    CommandOption,
    DatasetKind,
)

KIND = DatasetKind(
    "sequences",
    "Generate image sequences with labelled manoeuvres.",
    package=__package__,
    config=".config:SequencesConfig",
    presets=".config:PRESETS",
    recipe=".recipe:build_recipe",
    reader=".reader:Sequences",
    preview=".preview:write_preview",
    exporters={
        "csv": ".export_csv:write_tables",
        "fits": ".export_fits:write_fits",
        "gif": ".export_videos:write_gifs",
        "mp4": ".export_videos:write_mp4s",
    },
    views="orbitsynth.viewer.sequences:SequenceViews",
    validator="orbitsynth.validation.sequences.validator:SequencesValidator",
    predictor="orbitsynth.models.kg_fgnn.predictions",
    file_matcher="orbitsynth.models.kg_fgnn.measurement_files:score_path",
    advisor=".detectability:find_planned_problems",
    groupings=".groupings:list_groupings",
    options=(
        CommandOption("scenario", "Only this scenario.  [default: both]", "rendezvous|co-orbital"),
        CommandOption(
            "snr_db", "The paper's nominal noise level, 5 to 50 dB.  [default: 30]", "DB|[MIN,MAX]"
        ),
        CommandOption(
            "model",
            "3-D models that replace the built-in spacecraft; repeatable.",
            "FILE_OR_DIR",
            multiple=True,
        ),
        SIZE_OPTION,
        CommandOption("backgrounds", "Images to show behind the target.", "DIR"),
        CommandOption(
            "orbit",
            "The target's TLE, OMM or OEM; see --preset ground.",
            "FILE",
            setting="script.target.file",
        ),
        CommandOption(
            "object",
            "The target, if the --orbit file holds several objects.",
            "NUMBER|NAME",
            setting="script.target.object",
        ),
        CommandOption(
            "site",
            "The position of a ground telescope.",
            "LAT,LON[,HEIGHT_M]",
            setting="script.observer.site",
        ),
        QUALITY_OPTION,
        RENDERER_OPTION,
    ),
    adapt_arguments=".generate:adapt_arguments",
    objects={
        "effects": (),
        "model": ("model", "size_m"),
        "scenario": (
            "script",
            "motion",
            "groups",
            "durations_s",
            "events",
            "geometry",
            "splits",
            "model",
            "size_m",
        ),
    },
)
