"""The Python form of gen-sequences."""

from collections.abc import Iterable, Sequence
from os import PathLike
from typing import Any, Unpack

from orbitsynth.noise.sensor_model import SensorEffect
from orbitsynth.pipeline.generation import GenerationOptions, GenerationResult, generate_dataset
from orbitsynth.scenarios.scenario import Scenario
from orbitsynth.spacecraft.geometry import Spacecraft
from orbitsynth.store.version import Reference


def gen_sequences(
    out: Reference | None = None,
    *,
    scenario: str | Scenario | None = None,
    snr_db: Any = None,
    model: Reference | Spacecraft | Sequence[Reference] | Sequence[Spacecraft] | None = None,
    size_m: float | None = None,
    quality: str | None = None,
    renderer: str | None = None,
    backgrounds: Reference | None = None,
    orbit: Any = None,
    object: str | int | None = None,
    site: str | Sequence[float] | None = None,
    effects: Iterable[SensorEffect] | None = None,
    **options: Unpack[GenerationOptions],
) -> GenerationResult:
    """Generate image sequences with labelled manoeuvres.

    Args:
        out: The dataset directory; by default data/sequences.
        scenario: "rendezvous" or "co-orbital", or one exact `Scenario`.
        snr_db: The nominal noise level, in dB: a number, or any other form of a distribution.
        model: Model files, directories of them or `Spacecraft`, in place of the built-in targets.
        size_m: The longest side of each model file's bounding box, in metres.
        quality: "draft", "standard" or "reference".
        renderer: "cycles", or "native", which is faster and needs no Blender.
        backgrounds: A directory of images to show behind the target.
        orbit: The target's TLE, OMM or OEM file, or a poliastro or boinor `Orbit`.
        object: The target's number or name, if that file holds several objects.
        site: A ground telescope's latitude and longitude in degrees, and height in metres.
        effects: Sensor effects, which apply to both channels.
        options: The options of every generator.
    Returns:
        The published version.
    Raises:
        InputError: An argument, a setting or an input file is invalid.
    """
    return generate_dataset(
        "sequences",
        out,
        scenario=scenario,
        snr_db=snr_db,
        model=model,
        size_m=size_m,
        quality=quality,
        renderer=renderer,
        backgrounds=backgrounds,
        orbit=orbit,
        object=object,
        site=site,
        effects=effects,
        **options,
    )


def adapt_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return `arguments` with the settings that a `Scenario` or an orbit object implies."""
    overrides = dict(arguments.get("set") or {})
    if isinstance(scenario := arguments.get("scenario"), Scenario):
        overrides = {"count": 1} | overrides | {"sensor.frames_per_s": scenario.frames_per_s}
    if not isinstance(arguments.get("orbit"), str | PathLike | None):
        overrides["script.target"] = arguments.pop("orbit")
    return arguments | {"set": overrides}
