"""The Python form of gen-lightcurves."""

from collections.abc import Sequence
from typing import Unpack

from orbitsynth.pipeline.generation import GenerationOptions, GenerationResult, generate_dataset
from orbitsynth.spacecraft.geometry import Spacecraft
from orbitsynth.store.version import Reference


def gen_lightcurves(
    out: Reference | None = None,
    *,
    model: Reference | Spacecraft | Sequence[Reference] | Sequence[Spacecraft] | None = None,
    size_m: float | None = None,
    orbit: Reference | None = None,
    object: str | int | None = None,
    site: Sequence[float] | str | None = None,
    times: Reference | None = None,
    **options: Unpack[GenerationOptions],
) -> GenerationResult:
    """Generate light curves from ground telescopes, with classes and rotations.

    Args:
        out: The dataset directory; by default data/lightcurves.
        model: Model files, directories of them or `Spacecraft`, in place of the sampled shapes.
        size_m: The longest side of each model file's bounding box, in metres.
        orbit: A TLE, OMM or ephemeris file, in place of the sampled orbits.
        object: The name or number of the object in `orbit`, if it holds several.
        site: Latitude and east longitude in degrees, and optionally the height in metres.
        times: A file of the exposures' central times, in place of the sampled passes.
        options: The options of every generator. `count` is the number of objects.
    Returns:
        The published version.
    Raises:
        InputError: A setting or an input file is invalid, or an object is never visible.
    """
    return generate_dataset(
        "lightcurves",
        out,
        model=model,
        size_m=size_m,
        orbit=orbit,
        object=object,
        site=site,
        times=times,
        **options,
    )
