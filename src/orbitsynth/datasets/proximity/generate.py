"""The Python form of gen-proximity."""

from collections.abc import Iterable, Sequence
from typing import Unpack

from orbitsynth.noise.sensor_model import SensorEffect
from orbitsynth.pipeline.generation import GenerationOptions, GenerationResult, generate_dataset
from orbitsynth.scenarios.scenario import Scenario
from orbitsynth.scenes.camera import Camera
from orbitsynth.spacecraft.geometry import Spacecraft
from orbitsynth.store.version import Reference


def gen_proximity(
    out: Reference | None = None,
    *,
    scenario: str | Scenario | None = None,
    frames: int | None = None,
    model: Reference | Spacecraft | Sequence[Reference] | Sequence[Spacecraft] | None = None,
    size_m: float | None = None,
    calibration: Reference | None = None,
    camera: Camera | None = None,
    effects: Iterable[SensorEffect] | None = None,
    quality: str | None = None,
    renderer: str | None = None,
    **options: Unpack[GenerationOptions],
) -> GenerationResult:
    """Generate close-range video with exact poses.

    Args:
        out: The dataset directory; by default data/proximity.
        scenario: "v-bar", "r-bar", "fly-around", "inspection", or a `Scenario` with one target.
        frames: The number of frames that are spread over each trajectory.
        model: Model files, directories of them or `Spacecraft`, in place of the fleet.
        size_m: The longest side of each model file's bounding box, in metres.
        calibration: The camera's calibration file.
        camera: Replaces the settings under `camera`.
        effects: Sensor effects.
        quality: "draft", "standard" or "reference".
        renderer: "cycles" or "native".
        options: The options of every generator.
    Returns:
        The published version.
    Raises:
        InputError: An argument, a setting or an input file is invalid.
    """
    return generate_dataset(
        "proximity",
        out,
        scenario=scenario,
        frames=frames,
        model=model,
        size_m=size_m,
        calibration=calibration,
        camera=camera,
        effects=effects,
        quality=quality,
        renderer=renderer,
        **options,
    )
