"""Assigns each image its spacecraft, viewpoint and split."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import count, islice

from orbitsynth.datasets.allocation import allocate_items
from orbitsynth.datasets.components.config import MAX_IMAGE_COUNT, ComponentsConfig
from orbitsynth.errors import InputError
from orbitsynth.imaging.pose_checks import split_poses
from orbitsynth.imaging.still_sampler import ImageSpec
from orbitsynth.imaging.views import VIEWPOINT_GRID
from orbitsynth.importers.poses import Pose
from orbitsynth.importers.sources import SpacecraftSource
from orbitsynth.runner.recipe import Item, create_rng
from orbitsynth.spacecraft.fleet.families import get_fleet_name

DEFAULT_IMAGE_COUNT = 180
CONSECUTIVE_FLEET_VIEWS = 5  # So that even a small dataset has known spacecraft to test on.


def count_images(config: ComponentsConfig, spacecraft_count: int, pose_count: int) -> int:
    """Return the number of images.

    Raises:
        InputError: There are too few poses or grid viewpoints for `config.count`.
    """
    image_count = config.count or pose_count or DEFAULT_IMAGE_COUNT
    if image_count > (limit := min(pose_count or image_count, MAX_IMAGE_COUNT)):
        raise InputError(
            f"{config.views.poses} gives at most {limit} images, not {image_count}. Lower --count"
        )
    limit = len(VIEWPOINT_GRID) * spacecraft_count
    if config.views.directions == "grid" and not pose_count and image_count > limit:
        raise InputError(
            f"{spacecraft_count} spacecraft from {len(VIEWPOINT_GRID)} viewpoints give {limit} images, and a "
            f"repeat would leak between the splits. Use --count {limit}, or views.directions: random"
        )
    return image_count


def generate_items(
    config: ComponentsConfig,
    image_count: int,
    sources: Sequence[SpacecraftSource],
    poses: Sequence[Pose],
    disk_bytes: int,
) -> Iterator[Item]:
    """Yield `image_count` items that show `sources`, or else the fleet, from any `poses`."""
    spacecraft_count = len(sources) or config.fleet
    held_out_weights = {False: 1 - config.splits.test_craft, True: config.splits.test_craft}
    held_out = allocate_items(held_out_weights, min(spacecraft_count, image_count))
    weights = {name: weight for name, weight in config.splits if weight and name != "test_craft"}
    pose_splits = split_poses(poses, weights) if poses else []

    @lru_cache(maxsize=256)
    def describe_spacecraft(number: int) -> tuple[SpacecraftSource, Sequence[int]]:
        source = (
            sources[number]
            if sources
            else SpacecraftSource(
                get_fleet_name(number), size_m=config.fleet_size_m, fleet_key=(config.seed, number)
            )
        )
        age_years = config.age_years.sample(create_rng(config.seed, 0, f"age of {source.name}"))
        viewpoints = create_rng(config.seed, number, "viewpoints").permutation(len(VIEWPOINT_GRID))
        return replace(source, age_years=round(age_years, 2)), viewpoints.tolist()

    view_counts: Counter[int] = Counter()
    split_sizes: Counter[str] = Counter()
    order = _order_spacecraft(
        config.seed, spacecraft_count, 1 if sources else CONSECUTIVE_FLEET_VIEWS
    )
    for index, number in enumerate(islice(order, image_count)):
        # The split furthest below its weight; a spacecraft's first image goes to train.
        split = min(weights, key=lambda name: (split_sizes[name] + 0.5) / weights[name])
        split = pose_splits[index] if poses else split if view_counts[number] else "train"
        split = "test_craft" if held_out[number] else split
        source, viewpoints = describe_spacecraft(number)
        on_grid = config.views.directions == "grid" and not poses
        spec = ImageSpec(
            index,
            source,
            viewpoints[view_counts[number]] if on_grid else None,
            poses[index] if poses else None,
        )
        view_counts[number] += 1
        split_sizes[split] += 1
        attrs: dict[str, str | float] = {"craft": source.name, "split": split}
        if spec.viewpoint_index is not None:
            attrs["viewpoint"] = spec.viewpoint_index
        if config.age_years.max:
            attrs["age_years"] = source.age_years
        yield Item(index, spec, attrs, frames=1, disk_bytes=disk_bytes, group=source.name)


def _order_spacecraft(seed: int, spacecraft_count: int, repeat_count: int) -> Iterator[int]:
    """Yield all spacecraft in order, and then in shuffled rounds."""
    for round_index in count():
        order = create_rng(seed, round_index, "order").permutation(spacecraft_count).tolist()
        for number in order if round_index else range(spacecraft_count):
            yield from [number] * repeat_count
