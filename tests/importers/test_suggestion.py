import numpy as np
import pytest
import trimesh
from scene_builders import build_box_mesh, write_meshes
from scipy.spatial.transform import Rotation

from orbitsynth import InputError
from orbitsynth.importers.load import import_model
from orbitsynth.importers.suggestion.writing import write_suggested_sidecar


def build_components():
    radii = np.linspace(0, 0.8, 8)
    dish = trimesh.creation.revolve(np.column_stack([radii, 1.3 + 0.4 * radii**2]), sections=24)
    wings = [build_box_mesh((4, 1.5, 0.03), (x, 0, 0)) for x in (-3.2, 3.2)]
    return {
        "body": build_box_mesh((2, 2, 2)),
        "panel": trimesh.util.concatenate(wings),
        "antenna": dish,
        "antenna-rod": build_box_mesh((0.03, 3, 0.03), (0, 2.5, 0)),
    }


def compute_class_areas(model):
    areas = {}
    for mesh in model.meshes:
        area = trimesh.triangles.area(mesh.corners).sum()
        areas[mesh.component] = areas.get(mesh.component, 0) + area
    return areas


def test_a_merged_rotated_mesh_is_split_into_its_components(tmp_path):
    components = build_components()
    merged = trimesh.util.concatenate(list(components.values()))
    merged.vertices = 1000 * Rotation.from_euler("xyz", (0.3, 0.5, 1.1)).apply(merged.vertices) + 50
    merged.export(path := tmp_path / "sat.stl")
    assert "--suggest" in import_model(path).notes[-1]
    sidecar_path = write_suggested_sidecar(path, size_m=9)
    model = import_model(path)
    expected = {name: 1e6 * mesh.area for name, mesh in components.items()}
    assert compute_class_areas(model) == pytest.approx(expected, rel=0.003)
    assert len(model.spacecraft.instances) == 5 and not model.notes
    text = sidecar_path.read_text()
    with pytest.raises(InputError, match="not overwritten"):
        write_suggested_sidecar(path)
    assert sidecar_path.read_text() == text


def test_objects_are_classified_by_name_and_names_stay_text(tmp_path):
    names = ['a: "1" #', "b\\c", "{d}", "é"]
    components = build_components()
    path = write_meshes(tmp_path / "sat.glb", **dict(zip(names, components.values(), strict=True)))
    assert "regions" not in write_suggested_sidecar(path).read_text()
    actual = {mesh.object_names[0]: mesh.component for mesh in import_model(path).meshes}
    assert actual == dict(zip(names, components, strict=True))


@pytest.mark.parametrize("name", ["cassini.glb", "voyager.glb"])
def test_a_spacecraft_without_panels_gets_none(shared_data, tmp_path, name):
    spacecraft = import_model(shared_data / "models" / name).spacecraft
    trimesh.Trimesh(spacecraft.vertices_m, spacecraft.faces).export(path := tmp_path / "sat.ply")
    write_suggested_sidecar(path)
    areas = compute_class_areas(import_model(path))
    assert "panel" not in areas and areas["body"] > areas["antenna"]


@pytest.mark.parametrize("size", [(1, 1, 1), (1, 2, 0)])
def test_a_lone_solid_or_sheet_is_a_body(tmp_path, size):
    build_box_mesh(size).export(path := tmp_path / "sat.stl")
    write_suggested_sidecar(path)
    assert import_model(path).spacecraft.instances == {"body": "body"}
