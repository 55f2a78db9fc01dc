"""Samples the scenes that a generator would render, without rendering them."""

from dataclasses import replace

import numpy as np

from orbitsynth.render.backend import FixedSampling, build_scene_batch
from orbitsynth.runner.executor import execute_stages
from orbitsynth.runner.recipe import StageContext


def sample_scenes(recipe, item):
    """Return the scene of each frame of `item`, and the settings of `recipe`'s render stage."""
    first_stage, render_stage, *_ = recipe.stages
    [node] = execute_stages(replace(recipe, stages=[first_stage]), [item])
    context = StageContext(None, item.spec, recipe.seed, np.random.default_rng(0), node)
    return render_stage.settings.read_scenes(context), render_stage.settings


def render_uniformly(backend, scene, sample_count, seed=0):
    """Return `scene` rendered with `sample_count` samples in every pixel, and not denoised."""
    [result] = backend.render_batch(build_scene_batch([scene], [seed]), FixedSampling(sample_count))
    return result
