"""Runs the simulate stage of sequences in memory, without rendering."""

from itertools import islice

from orbitsynth.datasets.sequences.reader import Sequence
from orbitsynth.datasets.sequences.sampler import build_simulate_stage, plan_items
from orbitsynth.pipeline.generation import resolve_settings
from orbitsynth.runner.executor import execute_stages
from orbitsynth.runner.recipe import Recipe
from orbitsynth.validation.sequences.motion_checks import check_dynamics, check_labels


def resolve_config(settings=None, preset=None):
    return resolve_settings("sequences", {}, {"preset": preset, "set": settings})


def simulate_items(config, items):
    """Return a `Sequence` without images for each of `items`."""
    items = list(items)
    recipe = Recipe("sequences", "", "", items, [build_simulate_stage(config)], seed=config.seed)
    nodes = execute_stages(recipe, items)
    return [Sequence(item.id, node) for item, node in zip(items, nodes, strict=True)]


def simulate_sequence(settings=None, preset=None, **objects):
    """Return the first sequence of a configuration."""
    config = resolve_config(settings, preset)
    return simulate_items(config, islice(plan_items(config, **objects), 1))[0]


def find_motion_problems(sequence):
    """Return the problems that `validate` finds in the dynamics and the labels."""
    config = {"geometry": {"coupled": True}}
    return [*check_dynamics(sequence, config), *check_labels(sequence, config)]
