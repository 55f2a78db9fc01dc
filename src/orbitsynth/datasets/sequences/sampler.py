"""Plans the sequences: the target, orbit, events, duration and split of each item."""

import math
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import batched, count, cycle, tee
from typing import Any

import numpy as np

from orbitsynth.datasets.allocation import iterate_allocation
from orbitsynth.datasets.sequences.config import SequencesConfig
from orbitsynth.datasets.sequences.sampling import Group
from orbitsynth.datasets.sequences.simulate import ScriptedSpec, SimulateSettings, simulate_sequence
from orbitsynth.distributions import Distribution
from orbitsynth.errors import InputError
from orbitsynth.imaging.exposure import ExposureMeter
from orbitsynth.imaging.framing import Framing
from orbitsynth.importers.sources import SpacecraftSource, create_sources
from orbitsynth.orbits.constants import EARTH_RADIUS_KM
from orbitsynth.runner.recipe import Item, LazyItems, Stage, create_rng
from orbitsynth.scenarios.checks import check_visibility, load_scaled_spacecraft
from orbitsynth.scenarios.sampler import ScenarioSampler, ScenarioSpec
from orbitsynth.scenarios.scenario import GroundSite, OrbitalElements, Scenario
from orbitsynth.scenarios.scripting import build_scenario
from orbitsynth.scenarios.simulation import simulate_scenario
from orbitsynth.spacecraft.geometry import Spacecraft
from orbitsynth.spacecraft.wings import find_wings
from orbitsynth.store.content import Scalar

# Altitude in km (KG-FGNN, Table 4) and inclination in degrees.
ORBITS = {"gaofen-6": (640.0, 98.0), "beidou-2-m5": (21526.0, 55.0), "beidou-2-g2": (37481.0, 5.0)}
CALIBRATOR_ORBIT = (2780.0, 32.0)  # That of LCS 1.
GOLDEN_STEP = (math.sqrt(5) - 1) / 2
MAX_SHUFFLED_GROUPS = 30
MAX_SEQUENCE_PIXELS = 500_000_000
FIXED_COST_PX = 150_000  # The fixed cost of a frame, as the chip area that takes equally long.
Model = tuple[SpacecraftSource, Spacecraft]


def build_simulate_stage(config: SequencesConfig) -> Stage:
    """Return the stage that stores the ground truth, measurements and events of an item."""
    sensor = config.sensor
    sampler = ScenarioSampler(config.geometry, config.events, config.motion, sensor.frames_per_s)
    meter = ExposureMeter(None, config.optics, config.detector, config.atmosphere)
    framing = Framing(sensor.camera, sensor.binning, sensor.margin_px, meter, config.spin_blur)
    return Stage(
        "simulate",
        simulate_sequence,
        SimulateSettings(
            sampler, config.measurement, framing, sensor.spectral_bands, config.exposure_ms
        ),
    )


def plan_items(
    config: SequencesConfig,
    scenario: Scenario | None = None,
    model: Spacecraft | Iterable[Spacecraft] | None = None,
) -> Iterable[Item]:
    """Return one item per sequence. `item.spec.spacecraft_source` is the source of its target.

    Args:
        config: The dataset's settings.
        scenario: Replaces the random or scripted orbits and events, and the target.
        model: Replaces the built-in targets.
    Raises:
        InputError: The scenario is impossible, or a sequence is too short or too large.
    """
    if not isinstance(scenario, Scenario | None):
        raise InputError(f"scenario must be a string or one Scenario, got {scenario!r:.80}")
    settings: SimulateSettings = build_simulate_stage(config).settings
    has_site = (
        isinstance(scenario.observer.orbit, GroundSite) if scenario else config.script.observer.site
    )
    # A scenario is not part of the configuration, so the settings alone cannot tell this.
    for name, value in (
        () if has_site else config.atmosphere.model_dump(exclude_defaults=True).items()
    ):
        warnings.warn(
            f"atmosphere.{name}={value} has no effect, because the observer is not a ground site",
            stacklevel=2,
        )
    if scenario:
        if len(scenario.targets) != 1 or scenario.pointing != "target":
            raise InputError(
                "a sequence tracks one target, so scenario must have 1 target and pointing='target', "
                f"got {len(scenario.targets)} and {scenario.pointing!r}"
            )
        assert scenario.targets[0].spacecraft
        model = scenario.targets[0].spacecraft.load_spacecraft()
    with warnings.catch_warnings():
        if not config.store_labels:
            warnings.filterwarnings("ignore", ".*no class")
        models = list(create_sources(model or config.model, config.size_m, needs_scale=True))
    for source, spacecraft in models:
        load_scaled_spacecraft(replace(source, spacecraft=spacecraft))
        if config.motion.wing_rate_deg_s and not find_wings(spacecraft):
            warnings.warn(f"{source.name} has no panel that can turn as a wing", stacklevel=2)
    if scenario or config.script.observer.is_set:
        sources = [source for source, _ in models] or [SpacecraftSource(config.script.craft)]
        item_count = (
            config.count if config.count and "count" in config.model_fields_set else len(sources)
        )
        items = [_plan_scripted(config, settings, scenario, source) for source in sources]
        return [replace(items[index % len(items)], index=index) for index in range(item_count)]
    durations_s: Any = config.durations_s
    is_sampled = isinstance(durations_s, Distribution)
    settings.sampler.check_duration(durations_s.min if is_sampled else min(durations_s))
    return LazyItems(_iterate_random_items, config, settings, models)


def _iterate_random_items(
    config: SequencesConfig, settings: SimulateSettings, models: list[Model]
) -> Iterator[Item]:
    selected = config.selected_groups
    weights = {index: group.share for index, group in enumerate(selected)}
    period = min(sum(weights.values()) // math.gcd(*weights.values()), MAX_SHUFFLED_GROUPS)
    model_count = len(models) or 1
    assignments, strata = tee(
        zip(
            _shuffle_blocks(iterate_allocation(weights), period, config.seed, "groups"),
            _shuffle_blocks(cycle(range(model_count)), model_count, config.seed, "models"),
            strict=True,
        )
    )
    item_count = config.count or sum(group.share for group in selected)
    splits = config.splits.allocate_stratified(strata)
    stream = config.compute_stream()
    for index, split, duration_s in zip(
        range(item_count), splits, _iterate_durations(config), strict=False
    ):
        group_index, model_index = next(assignments)
        group = selected[group_index]
        source = models[model_index][0] if models else SpacecraftSource(group.target)
        orbit = _sample_orbit(group, create_rng(config.seed, index, "orbit", stream))
        rng = create_rng(config.seed, index, "plan", stream)
        # Golden-ratio steps spread any number of sequences evenly over the range.
        jitter = create_rng(config.seed, index, "range").uniform(-0.02, 0.02)
        spec = settings.sampler.sample_spec(
            _sample_age(config, source, rng),
            group.scenario,
            duration_s=duration_s,
            range_fraction=(0.5 + index * GOLDEN_STEP + jitter) % 1,
            rng=rng,
            **orbit,
        )
        size_px = settings.framing.compute_chip_size_px(
            models[model_index][1] if models else source.load_spacecraft(),
            spec.encounter.range_km,
            config.motion.wing_rate_deg_s > 0,
        )
        frame_count = round(duration_s * config.sensor.frames_per_s)
        item = _create_item(config, index, spec, group.scenario, split, frame_count, size_px)
        rate = {} if spec.events_per_hour is None else {"events_per_hour": spec.events_per_hour}
        attrs = {**item.attrs, "duration_s": duration_s, **orbit, **rate}
        yield replace(item, attrs=attrs, stream=stream)


def _iterate_durations(config: SequencesConfig) -> Iterator[float]:
    durations_s: Any = config.durations_s
    if isinstance(durations_s, Distribution):
        return (durations_s.sample(create_rng(config.seed, index, "duration")) for index in count())
    return _shuffle_blocks(cycle(durations_s), len(durations_s), config.seed, "durations")


def _sample_orbit(group: Group, rng: np.random.Generator) -> dict[str, float]:
    altitude_km, inclination_deg = ORBITS[group.target]
    orbit = {"altitude_km": altitude_km, "inclination_deg": inclination_deg, "eccentricity": 0.0}
    for name, fraction in zip(orbit, rng.random(3), strict=True):
        if distribution := getattr(group, name):
            orbit[name] = distribution.compute_quantile(fraction)
    return orbit


def _plan_scripted(
    config: SequencesConfig,
    settings: SimulateSettings,
    scenario: Scenario | None,
    source: SpacecraftSource,
) -> Item:
    """Further items repeat the scenario with other noise, so all are in one split."""
    source = _sample_age(config, source, create_rng(config.seed, 0, "effects"))
    altitude_km, inclination_deg = ORBITS.get(config.script.craft, CALIBRATOR_ORBIT)
    default_orbit = OrbitalElements(EARTH_RADIUS_KM + altitude_km, inclination_deg=inclination_deg)
    scenario = scenario or build_scenario(
        config.script,
        source,
        default_orbit,
        config.geometry.epoch,
        config.motion,
        config.sensor.frames_per_s,
    )
    truth = simulate_scenario(scenario)
    check_visibility(truth)
    (target,) = truth.targets
    size_px = settings.framing.compute_chip_size_px(
        source.load_spacecraft(), float(target.range_km.min()), target.wing_deg is not None
    )
    name = "ground" if isinstance(scenario.observer.orbit, GroundSite) else "scripted"
    return _create_item(
        config, 0, ScriptedSpec(source, truth), name, "test", len(truth.time_s), size_px
    )


def _sample_age(
    config: SequencesConfig, source: SpacecraftSource, rng: np.random.Generator
) -> SpacecraftSource:
    return replace(source, age_years=round(config.age_years.sample(rng), 2))


def _shuffle_blocks[T](values: Iterable[T], size: int, seed: int, purpose: str) -> Iterator[T]:
    """Keeps ids from predicting the values. The first block keeps its order, for a short default run."""
    for number, block in enumerate(batched(values, size, strict=True)):
        order = create_rng(seed, number, purpose).permutation(size) if number else range(size)
        yield from (block[index] for index in order)


def _create_item(
    config: SequencesConfig,
    index: int,
    spec: ScenarioSpec | ScriptedSpec,
    scenario_name: str,
    split: str,
    frame_count: int,
    size_px: int,
) -> Item:
    if (pixel_count := frame_count * size_px**2) > MAX_SEQUENCE_PIXELS:
        raise InputError(
            f"a sequence of {frame_count:,} chips of {size_px:,} px would have {pixel_count:,} pixels; "
            f"the limit is {MAX_SEQUENCE_PIXELS:,}. Raise the range or sensor.fov_deg, or lower the "
            "duration or --size-m"
        )
    attrs: dict[str, Scalar] = {
        "target": spec.spacecraft_source.name,
        "scenario": scenario_name,
        "split": split,
    }
    if config.age_years.max:
        attrs["age_years"] = spec.spacecraft_source.age_years
    disk_bytes = round(pixel_count * (2.7 if config.store_clean else 2.1))
    return Item(
        index,
        spec,
        attrs,
        frames=frame_count,
        disk_bytes=disk_bytes,
        cost=pixel_count + frame_count * FIXED_COST_PX,
        group=spec.spacecraft_source.name,
    )
