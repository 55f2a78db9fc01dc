from collections import Counter

import numpy as np
import pytest
from scene_builders import build_scene
from scipy import ndimage

from orbitsynth.render.labels import compute_labels
from orbitsynth.scenes.camera import Camera
from orbitsynth.spacecraft.antennas import whip
from orbitsynth.spacecraft.fleet.builder import SpacecraftBuilder
from orbitsynth.spacecraft.fleet.families import FAMILIES, build_fleet_spacecraft
from orbitsynth.spacecraft.fleet.layout import select_sites_facing
from orbitsynth.spacecraft.geometry import COMPONENT_CLASSES
from orbitsynth.spacecraft.shapes import compute_basis


@pytest.fixture(scope="module")
def fleet():
    return [build_fleet_spacecraft(1, index) for index in range(len(FAMILIES))]


def test_a_spacecraft_is_determined_by_its_seed_and_index(fleet):
    assert np.array_equal(build_fleet_spacecraft(1, 0).vertices_m, fleet[0].vertices_m)
    assert build_fleet_spacecraft(2, 0).radius_m != fleet[0].radius_m


def test_every_family_and_class_is_represented(fleet):
    assert {spacecraft.name.rpartition("-")[0] for spacecraft in fleet} == set(FAMILIES)
    class_counts = Counter(
        name for spacecraft in fleet for name in set(spacecraft.instances.values())
    )
    assert set(class_counts) == set(COMPONENT_CLASSES)
    assert min(class_counts.values()) >= 0.7 * len(fleet)
    assert all(list(spacecraft.instances.values()).count("body") == 1 for spacecraft in fleet)


def test_every_silhouette_is_connected(fleet):
    rng = np.random.default_rng(0)
    for spacecraft in fleet * 3:
        scale = 190 / spacecraft.radius_m
        matrix = np.array([[scale, 0, 200], [0, scale, 200], [0, 0, 1]])
        camera = Camera(400, 400, matrix, projection="orthographic")
        scene = build_scene(spacecraft, camera, compute_basis(rng.normal(size=3)))
        outline = ndimage.binary_dilation(compute_labels(scene).mask)
        assert ndimage.label(outline, np.ones((3, 3)))[1] == 1, spacecraft.name


def test_an_assembly_is_rejected_if_it_intersects_another_or_overhangs_its_site():
    builder = SpacecraftBuilder(np.random.default_rng(0))
    [deck] = select_sites_facing(builder.hulls.add_box((2, 2, 2)), (0, 0, 1))
    try_mount = builder.layout.try_mount
    assert try_mount(builder.sample_dish(1.2, 0), deck)
    assert not try_mount(whip(2, 0.02), deck, position=(0.4, 0))
    assert try_mount(whip(2, 0.02), deck, position=(0.9, 0.9))
    [aft] = select_sites_facing(builder.hulls.add_box((1, 1, 1), (0, 0, -1.4)), (0, 0, -1))
    assert not try_mount(builder.sample_telescope(1.2, 1), aft)
