"""The Python form of gen-components."""

from collections.abc import Iterable, Sequence
from typing import Unpack

from orbitsynth.noise.sensor_model import SensorEffect
from orbitsynth.pipeline.generation import GenerationOptions, GenerationResult, generate_dataset
from orbitsynth.scenes.camera import Camera
from orbitsynth.spacecraft.geometry import Spacecraft
from orbitsynth.store.version import Reference


def gen_components(
    out: Reference | None = None,
    *,
    model: Reference | Spacecraft | Sequence[Reference] | Sequence[Spacecraft] | None = None,
    size_m: float | None = None,
    backgrounds: Reference | None = None,
    quality: str | None = None,
    renderer: str | None = None,
    camera: Camera | None = None,
    effects: Iterable[SensorEffect] | None = None,
    **options: Unpack[GenerationOptions],
) -> GenerationResult:
    """Generate labelled images of spacecraft components.

    Args:
        out: The dataset directory; by default data/components.
        model: Model files, directories of them or `Spacecraft`, in place of the fleet.
        size_m: The longest side of each model file's bounding box, in metres.
        backgrounds: A directory of images, in place of the generated backgrounds.
        quality: "draft", "standard" or "reference".
        renderer: "cycles", or "native", which is faster and needs no Blender.
        camera: Replaces the settings under `camera`.
        effects: Sensor effects.
        options: The options of every generator.
    Returns:
        The published version.
    Raises:
        InputError: An argument, a setting or an input file is invalid.
    """
    return generate_dataset(
        "components",
        out,
        model=model,
        size_m=size_m,
        backgrounds=backgrounds,
        quality=quality,
        renderer=renderer,
        camera=camera,
        effects=effects,
        **options,
    )
