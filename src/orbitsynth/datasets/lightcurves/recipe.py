"""The objects of a light-curve dataset, and their stages: simulate and measure."""

from collections.abc import Iterator, Sequence
from itertools import tee
from typing import Any

import numpy as np

from orbitsynth.datasets.lightcurves.config import LightCurvesConfig
from orbitsynth.datasets.lightcurves.measure import Measurement, measure_object
from orbitsynth.datasets.lightcurves.scheduling import Scheduling
from orbitsynth.datasets.lightcurves.simulate import (
    CLASS_BY_SHAPE,
    ObjectSpec,
    Simulation,
    simulate_object,
)
from orbitsynth.datasets.lightcurves.timestamps import read_times
from orbitsynth.errors import InputError
from orbitsynth.importers.sources import SpacecraftSource, create_sources
from orbitsynth.orbits.trajectories import from_file
from orbitsynth.runner.recipe import Item, LazyItems, Recipe, Stage, create_rng

BYTES_PER_POINT = 115
MAX_REVOLUTIONS_PER_EXPOSURE = 100


def build_recipe(config: LightCurvesConfig, model: Any = None) -> Recipe:
    """Return the recipe for `config`, with the `Spacecraft` in `model` in place of its model files.

    Raises:
        InputError: A model, the orbit or the times are invalid, or a rotation is too fast.
    """
    models: Sequence[SpacecraftSource | str] = [
        source for source, _ in create_sources(model or config.model, config.size_m, True)
    ]
    if config.named_object and not models:
        models = [config.named_object]
    for name, group in config.objects:
        if group.weight and config.exposure_s > MAX_REVOLUTIONS_PER_EXPOSURE * group.period_s.min:
            raise InputError(
                f"exposure_s={config.exposure_s:g} spans more than {MAX_REVOLUTIONS_PER_EXPOSURE} "
                f"revolutions at objects.{name}.period_s={group.period_s.min:g}. Change one of them"
            )
    epoch, time_s = read_times(config.times) if config.times else (config.epoch, None)
    if config.orbit:
        from_file(config.orbit, config.object, epoch)  # Reports an invalid file before any work.
    scheduling = Scheduling(config.passes, config.site, epoch, config.orbit, config.object, time_s)
    stages = (
        Stage("simulate", simulate_object, Simulation(scheduling, config.exposure_s)),
        Stage(
            "measure",
            measure_object,
            Measurement(config.exposure_s, config.photometer, config.atmosphere),
            ("simulate",),
        ),
    )
    passes = config.passes
    point_count = (
        passes.count * passes.duration_s * passes.points_per_s if time_s is None else len(time_s)
    )
    items = LazyItems(_generate_items, config, models, round(point_count * BYTES_PER_POINT))
    return Recipe(
        "lightcurves",
        "objects",
        "objects",
        items,
        stages,
        input_files=[config.times] if config.times else [],
    )


def _generate_items(
    config: LightCurvesConfig, models: Sequence[SpacecraftSource | str], disk_bytes: int
) -> Iterator[Item]:
    groups = {name.replace("_", "-"): group for name, group in config.objects}
    weights = np.array([group.weight for group in groups.values()])

    def sample_spec(index: int) -> ObjectSpec:
        """Each object is sampled independently, so that its id does not predict its class."""
        rng = create_rng(config.seed, index, "object")
        shape = (
            config.replaces if models else str(rng.choice(list(groups), p=weights / weights.sum()))
        )
        return ObjectSpec(
            shape, groups[shape], models[int(rng.integers(len(models)))] if models else None
        )

    specs, strata = tee(map(sample_spec, range(config.count)))
    splits = config.splits.allocate_stratified(CLASS_BY_SHAPE[spec.shape] for spec in strata)
    for index, (spec, split) in enumerate(zip(specs, splits, strict=True)):
        group = spec.model.name if isinstance(spec.model, SpacecraftSource) else ""
        yield Item(index, spec, {"split": split}, disk_bytes=disk_bytes, group=group)
