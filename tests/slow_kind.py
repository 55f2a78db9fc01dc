"""The orbitsynth command with a kind whose stage only sleeps, for injecting faults without Blender."""

import time

from orbitsynth import DatasetKind, register_kind
from orbitsynth.cli.main import main
from orbitsynth.runner.recipe import Item, Recipe, Stage
from orbitsynth.settings import Config
from orbitsynth.store.content import Field, Output


class SlowConfig(Config):
    count: int = 1


def draw_slowly(context):
    context.report_frame()
    time.sleep(0.25)
    return Output({"values": Field(context.rng.random(10_000))})


def build_recipe(config):
    items = [Item(index, frames=1) for index in range(config.count)]
    return Recipe("slow", "items", "items", items, [Stage("draw", draw_slowly, renders=True)])


if __name__ == "__main__":
    register_kind(DatasetKind("slow", "Sleep.", SlowConfig, build_recipe))
    main()
