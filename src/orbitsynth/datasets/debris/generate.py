"""The Python form of gen-debris."""

from typing import Unpack

from orbitsynth.pipeline.generation import GenerationOptions, GenerationResult, generate_dataset
from orbitsynth.store.version import Reference


def gen_debris(
    out: Reference | None = None,
    *,
    scenario: str | None = None,
    catalog: Reference | None = None,
    **options: Unpack[GenerationOptions],
) -> GenerationResult:
    """Generate radar and optical tracks of debris, with labelled conjunctions.

    Args:
        out: The dataset directory.
        scenario: The force regime, "nominal" or "high-dynamics".
        catalog: A TLE, 3LE or OMM file whose objects replace the synthetic population.
        **options: The options of all generators, such as `count`, `seed` and `set`.
    Returns:
        The published version.
    Raises:
        InputError: A setting or the catalogue is invalid.
    """
    return generate_dataset("debris", out, scenario=scenario, catalog=catalog, **options)
