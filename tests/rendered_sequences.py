"""Evaluates one sequence in memory, without worker processes or a store."""

from dataclasses import replace

from orbitsynth.datasets.sequences.reader import Sequence
from orbitsynth.pipeline.generation import build_recipe, resolve_settings
from orbitsynth.runner.executor import execute_stages
from orbitsynth.validation.sequences.checks import SEQUENCE_CHECKS

NEARBY_OBSERVER = {
    "quality": "draft",
    "script.epoch": "2025-03-20T12:00:00",
    "script.observer.offset_km": [0, -500, 0],
    "script.duration_s": 0.2,
}


def build_sequence(settings=None, stage_count=None, model=None, effects=(), **options):
    """Evaluate the first `stage_count` stages of the first item."""
    options["set"] = {"renderer": "native", **(settings or {})}
    recipe = build_recipe("sequences", model=model, effects=effects, **options)
    item = next(iter(recipe.items))
    (node,) = execute_stages(replace(recipe, stages=recipe.stages[:stage_count]), [item])
    sequence = Sequence(item.id, node)
    sequence.config = resolve_settings("sequences", {}, options).model_dump(mode="json")
    return sequence


def find_problems(sequence, *prefixes):
    """Run `validate`'s checks of one sequence, or those whose names start with `prefixes`."""
    checks = [
        check for name, (check, _) in SEQUENCE_CHECKS.items() if name.startswith(prefixes or "")
    ]
    return [problem for check in checks for problem in check(sequence, sequence.config)]
