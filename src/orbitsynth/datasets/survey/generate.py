"""The Python form of gen-survey."""

from collections.abc import Iterable, Sequence
from typing import Unpack

from orbitsynth.noise.sensor_model import SensorEffect
from orbitsynth.pipeline.generation import GenerationOptions, GenerationResult, generate_dataset
from orbitsynth.store.version import Reference


def gen_survey(
    out: Reference | None = None,
    *,
    catalog: Reference | None = None,
    stars: Reference | None = None,
    site: Sequence[float] | str | None = None,
    tracking: str | None = None,
    frames: int | None = None,
    effects: Iterable[SensorEffect] | None = None,
    **options: Unpack[GenerationOptions],
) -> GenerationResult:
    """Generate telescope frames of star fields, with labelled satellites.

    Args:
        out: The dataset directory; by default data/survey.
        catalog: A TLE, 3LE or OMM file whose objects replace the synthetic population.
        stars: A CSV star catalogue that replaces the built-in stars.
        site: Latitude and east longitude in degrees, and optionally the height in metres.
        tracking: "sidereal", "rate" or "mixed".
        frames: The number of frames of each field.
        effects: Sensor effects.
        options: The options of every generator. `count` is the number of fields.
    Returns:
        The published version.
    Raises:
        InputError: A setting or an input file is invalid, or no object is ever visible.
    """
    return generate_dataset(
        "survey",
        out,
        catalog=catalog,
        stars=stars,
        site=site,
        tracking=tracking,
        frames=frames,
        effects=effects,
        **options,
    )
