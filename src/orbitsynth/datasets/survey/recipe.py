"""The fields of a survey dataset, and their stages: simulate and sense."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import repeat

from orbitsynth.datasets.survey.config import SurveyConfig
from orbitsynth.datasets.survey.sense import Sensing, sense_field
from orbitsynth.datasets.survey.simulate import Simulation, simulate_field
from orbitsynth.noise.sensor_model import SensorEffect, wrap_custom_effects
from orbitsynth.orbits.formats.catalog import compute_catalog_epoch, read_catalog
from orbitsynth.runner.recipe import Item, LazyItems, Recipe, Stage
from orbitsynth.scenes.star_catalogs import read_star_catalog

DEFAULT_EPOCH = datetime(2025, 1, 1, tzinfo=UTC)
BYTES_PER_PIXEL = 1.0


def build_recipe(config: SurveyConfig, effects: Iterable[SensorEffect] | None = None) -> Recipe:
    """Return the recipe for `config`, with a user's sensor `effects`.

    Raises:
        InputError: A catalogue or an effect is invalid.
    """
    default_epoch = (
        compute_catalog_epoch(read_catalog(config.catalog)).replace(microsecond=0, fold=0)
        if config.catalog
        else DEFAULT_EPOCH
    )
    if config.stars:
        # Reports an invalid file before any work.
        read_star_catalog(config.stars, config.stars.stat().st_mtime_ns)
    simulation = Simulation(
        config.epoch or default_epoch,
        config.site,
        config.catalog,
        config.population,
        config.pointing,
        config.telescope,
        config.tracking,
        config.frames,
    )
    sensing = Sensing(
        config.telescope,
        config.optics,
        config.detector,
        config.atmosphere,
        config.weather,
        config.stars,
        config.faintest_star_mag,
        wrap_custom_effects(effects),
    )
    stages = (
        Stage("simulate", simulate_field, simulation),
        Stage("sense", sense_field, sensing, ("simulate",)),
    )
    return Recipe("survey", "fields", "fields", LazyItems(_generate_items, config), stages)


def _generate_items(config: SurveyConfig) -> Iterator[Item]:
    disk_bytes = round(
        BYTES_PER_PIXEL * config.frames * config.telescope.width * config.telescope.height
    )
    for index, split in enumerate(config.splits.allocate_stratified(repeat(None, config.count))):
        yield Item(index, attrs={"split": split}, disk_bytes=disk_bytes)
