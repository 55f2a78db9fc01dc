"""Explains why events are too small to be detected, and which settings cause that."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from orbitsynth.arrays import Array
from orbitsynth.parsing.yaml_files import flatten_mapping
from orbitsynth.runner.executor import execute_stages
from orbitsynth.runner.recipe import Recipe
from orbitsynth.scenarios.labels import EVENT_ROW, Label
from orbitsynth.settings import Config

# Noise alone gives a kink of this signal-to-noise ratio about once in 400 windows.
MIN_BURN_SNR = 3.0
MIN_SPIN_MOTION_PX = 0.1
MAX_UNDETECTABLE_FRACTION = 0.25
MIN_UNDETECTABLE_COUNT = 3
SIMULATED_ITEM_COUNT = 20


def find_planned_problems(config: Config, recipe: Recipe) -> list[str]:
    """Simulate the first sequences of `recipe` without rendering, and describe undetectable events."""
    items = islice(recipe.items, SIMULATED_ITEM_COUNT)
    nodes = execute_stages(replace(recipe, stages=recipe.stages[:1]), items)
    tables = [node.read("events") for node in nodes]
    return describe_undetectable_events(tables, config.model_dump(mode="json"))


def describe_undetectable_events(tables: Iterable[Array], config: Mapping[str, Any]) -> list[str]:
    """Return a sentence for burns, and one for spins, if over a quarter of them are undetectable.

    Args:
        tables: The `events` of each sequence.
        config: The settings, as a version stores them.
    """
    events = np.concatenate([np.empty(0, EVENT_ROW), *tables])
    settings = flatten_mapping(config)

    def format_settings(*names: str) -> str:
        entries = (
            f"{key}={value}"
            for key, value in settings.items()
            if value is not None and f"{key}.".startswith(tuple(f"{name}." for name in names))
        )
        return ", ".join(entries)

    is_scripted = any(config.get("script", {}).get("events") or ())
    has_delta_v = config["events"].get("delta_v_m_s") is not None
    burn_size = "events.delta_v_m_s" if has_delta_v else "events.approach_change_m_s"
    burn_size = "burn_m_s in script.events" if is_scripted else format_settings(burn_size)
    spin_size = (
        "the rates in script.events" if is_scripted else format_settings("events.spin_deg_s")
    )
    shared = ("sensor.frames_per_s", *(() if is_scripted else ("geometry.range_km",)))
    is_burn = events["label"] >= Label.ACCELERATION
    families = (
        (
            "burns",
            events["detectability"][is_burn],
            MIN_BURN_SNR,
            "the signal-to-noise ratio of the kink in the line of sight",
            f"Raise {burn_size}, or lower {format_settings(*shared, 'measurement')}. "
            "For burns of 0.05 to 2 m/s, use --preset station-keeping",
        ),
        (
            "spin events",
            events["detectability"][~is_burn],
            MIN_SPIN_MOTION_PX,
            "the image motion in 5 frames, in pixels,",
            f"Raise {spin_size}, or lower {format_settings(*shared, 'sensor.fov_deg')}",
        ),
    )
    return [
        f"{np.sum(values < limit)} of {len(values)} {noun} are physically undetectable: {measure} "
        f"has a median of {np.median(values):.2g}, and must be at least {limit:g}. {advice}"
        for noun, values, limit, measure, advice in families
        if np.sum(values < limit) > MAX_UNDETECTABLE_FRACTION * len(values)
        and np.sum(values < limit) >= min(MIN_UNDETECTABLE_COUNT, len(values))
    ]
