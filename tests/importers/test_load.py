import json
import subprocess

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose
from PIL import Image
from scene_builders import build_box_mesh, write_meshes, write_test_model
from trimesh.visual.material import PBRMaterial

from orbitsynth import InputError
from orbitsynth.importers.files import find_models
from orbitsynth.importers.load import import_model, load_spacecraft
from orbitsynth.importers.naming import infer_class
from orbitsynth.render.cycles.environment import install_blender

SQUARE_OBJ = (
    "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n{}f 1/1 2/2 3/3 4/4\n"
)


def compute_area(spacecraft):
    return trimesh.Trimesh(spacecraft.vertices_m, spacecraft.faces, process=False).area


def write_model_with_sidecar(directory, text):
    (directory / "sat.yaml").write_text(text)
    return write_test_model(directory / "sat.glb")


@pytest.mark.parametrize(
    ("name", "component"),
    [
        ("SolarArray_L.001", "panel"),
        ("left panel 2", "panel"),
        ("solar_array_boom", "panel"),
        ("HGA", "antenna"),
        ("whip_antenna", "antenna-rod"),
        ("antenna-rod-3", "antenna-rod"),
        ("StarTracker", "optical-load"),
        ("TDRSMainBodyGray", "body"),
        ("LDCM-mainpanels", None),
        ("radiator_panel", None),
        ("tex_01_Geometry-Body.003", None),
        ("Body1", None),
        ("drawing", None),
        ("Parasol-Solar1", None),
    ],
)
def test_only_unambiguous_names_give_a_class(name, component):
    assert infer_class(name, ()) == component


@pytest.mark.parametrize("suffix", [".glb", ".gltf", ".obj"])
def test_names_give_classes_and_the_rest_is_unlabelled(tmp_path, suffix):
    model = import_model(write_test_model(tmp_path / f"sat{suffix}"), size_m=5)
    expected = {"body": "body", "panel-1": "panel", "panel-2": "panel", "unlabelled": None}
    assert model.spacecraft.instances == expected
    assert_allclose(np.ptp(model.spacecraft.vertices_m, axis=0), (1, 5, 1.5), rtol=1e-5)
    assert_allclose(model.spacecraft.origin_m, (-5, -10, -15.25), rtol=1e-5)
    [note] = model.notes
    assert "1 of 4 parts have no class" in note and "sat.yaml" in note


def test_one_object_can_hold_two_wings_and_one_wing_many_objects(tmp_path):
    both_wings = trimesh.util.concatenate([build_box_mesh((0.1, 3, 1), (0, y, 0)) for y in (-3, 3)])
    leaf = build_box_mesh((0.1, 1, 1), (0, 5.02, 0))
    whip = build_box_mesh((0.02, 0.02, 3), (0, 0, 2))
    spacecraft = import_model(
        write_meshes(tmp_path / "a.glb", wings=both_wings, wing_tip=leaf, antenna=whip)
    ).spacecraft
    assert sorted(spacecraft.instances) == ["antenna-rod-1", "panel-1", "panel-2"]
    [rod] = [part for part in spacecraft.parts if part.component == "antenna-rod"]
    ends = [rod.keypoints_m[name] - spacecraft.origin_m for name in ("base", "tip")]
    assert_allclose(ends, [(0, 0, 0.5), (0, 0, 3.5)], atol=0.01)


def test_the_yaml_gives_unit_classes_materials_regions_and_keypoints(tmp_path):
    path = write_model_with_sidecar(
        tmp_path,
        """
        Unit: CM
        classes: [Docking_Port]
        parts:
          GIZ*: {class: docking-port, material: gold-mylar}
          "*array*": {instance: both wings}
        regions:
          - {box: [[10.9, 18, 28], [12, 22, 31]], class: antenna}
        keypoints: {latch: [10, 20, 32]}
        """,
    )
    model = import_model(path)
    spacecraft = model.spacecraft
    assert sorted(spacecraft.instances) == ["antenna-1", "body", "both wings", "docking-port-1"]
    [port] = [part for part in spacecraft.parts if part.keypoints_m]
    assert (port.component, port.material.name) == ("docking-port", "gold-mylar")
    assert_allclose(port.keypoints_m["latch"] - spacecraft.origin_m, (0.1, 0.2, 0.32))
    assert model.notes == [] and model.files == (
        path,
        tmp_path / "sat.yaml",
    )
    assert np.ptp(load_spacecraft(path, size_m=3).vertices_m[:, 1]) == pytest.approx(3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "10 units long.*--size-m"),
        ("unit: furlong", "unit: must be"),
        ("size_m: 9000", "not a plausible size"),
        ("unit: m\nsize_m: 3", "not both"),
        ("parts: {gizmoo: body}", "Did you mean gizmo"),
        ("parts: {gizmo: thruster}", r"classes: \[thruster\]"),
        ("parts: {gizmo: {material: cheese}}", "no material cheese"),
        ("parts: {'*': {instance: all}}", "two classes"),
        ("regions: [{box: [[0, 0, 0], [1, 1, 1]], class: body}]", "contains no face"),
        ("keypoints: {far: [0, 0, 0]}", "own frame and unit"),
        ("parts: [a, b]", "parts"),
    ],
)
def test_an_invalid_or_incomplete_sidecar_is_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_spacecraft(write_model_with_sidecar(tmp_path, text))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("points.obj", "v 0 0 0\nv 1 0 0\n", "points.obj has no faces"),
        ("empty.stl", "solid a\nendsolid a\n", "empty.stl has no faces"),
        ("junk.glb", "not a model at all", "cannot read .*junk.glb"),
        ("nan.obj", "v 0 0 nan\nv 1 0 0\nv 0 1 0\nf 1 2 3\n", "not a number"),
        ("dot.obj", "v 0 0 0\nv 0 0 0\nv 0 0 0\nf 1 2 3\n", "dot.obj has no faces"),
        ("a.3ds", "", "not a supported model format"),
        ("packed.gltf", json.dumps({"extensionsRequired": ["EXT_meshopt_compression"]}), "meshopt"),
    ],
)
def test_an_unusable_file_is_rejected(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        import_model(tmp_path / name)


def test_textures_are_resolved_from_foreign_paths_or_reported_missing(tmp_path):
    path = tmp_path / "a.obj"
    texture_path = tmp_path / "Textures" / "foil.png"
    path.write_text("mtllib A.MTL\n" + SQUARE_OBJ.format("usemtl skin\n"))
    (tmp_path / "a.mtl").write_text("newmtl skin\nKd 0 1 0\nmap_Kd -s 1 1 1 C:\\art\\Foil.PNG\n")
    with pytest.warns(match="Foil.PNG, which is missing"):
        load_spacecraft(path, size_m=2)
    plain = import_model(path).spacecraft.parts[0].material
    assert plain.colour_map is None and plain.diffuse(550) > 0.9 > 0.1 > plain.diffuse(650)
    texture_path.parent.mkdir()
    Image.new("RGB", (4, 4), (200, 10, 10)).save(texture_path)
    assert import_model(path).files == (path, tmp_path / "a.mtl", texture_path)
    assert import_model(path).spacecraft.parts[0].material.colour_map.pixels[0, 0].tolist() == [
        200,
        10,
        10,
    ]
    assert find_models([tmp_path, path]) == [path]


def test_an_obj_without_materials_is_plain_grey(tmp_path):
    (tmp_path / "a.obj").write_text(SQUARE_OBJ.format(""))
    assert import_model(tmp_path / "a.obj").spacecraft.parts[0].material.colour_map is None


def test_colours_by_vertex_are_kept(tmp_path):
    mesh = build_box_mesh((1, 1, 1))
    mesh.visual.vertex_colors = (250, 120, 0, 255)
    mesh.export(tmp_path / "a.ply")
    [part] = import_model(tmp_path / "a.ply").spacecraft.parts
    assert_allclose(part.colours[0, 0], (0.956, 0.188, 0), atol=0.001)


def test_transparent_areas_are_removed(tmp_path):
    rgba = np.full((64, 64, 4), 255, np.uint8)
    rgba[:16, :, 3] = 0
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], float)
    sheet = trimesh.Trimesh(np.pad(corners, ((0, 0), (0, 1))), [(0, 1, 2), (0, 2, 3)])
    masked_material = PBRMaterial(baseColorTexture=Image.fromarray(rgba), alphaMode="MASK")
    sheet.visual = trimesh.visual.TextureVisuals(corners, masked_material)
    transparent_box = build_box_mesh(
        (1, 1, 1), material=PBRMaterial(baseColorFactor=(9, 9, 9, 0), alphaMode="BLEND")
    )
    model = import_model(
        write_meshes(tmp_path / "a.glb", sheet=sheet, transparent_box=transparent_box)
    )
    assert compute_area(model.spacecraft) == pytest.approx(0.75, abs=0.005)
    assert_allclose(model.bounds, [(0, 0, 0), (1, 0.75, 0)], atol=0.005)


def test_a_blend_files_scripts_do_not_run_and_its_hidden_objects_are_omitted(tmp_path):
    path = tmp_path / "a.blend"
    marker_path = tmp_path / "ran"
    script = f"""
import bpy, os
bpy.data.objects["Cube"].name = "Solar panel"
bpy.ops.mesh.primitive_cube_add(location=(0, 0, 9))
bpy.context.object.hide_render = True
text = bpy.data.texts.new("start.py")
text.write({f"open({str(marker_path)!r}, 'w')"!r})
text.use_module = True
bpy.ops.wm.save_as_mainfile(filepath={str(path)!r})
os._exit(0)
"""
    subprocess.run([install_blender(), "-I", "-c", script], check=True, capture_output=True)
    marker_path.unlink(missing_ok=True)
    model = import_model(path)
    assert model.spacecraft.instances == {"panel-1": "panel"} and not marker_path.exists()
    assert_allclose(model.bounds, [(-1,) * 3, (1,) * 3])


@pytest.mark.parametrize(
    ("name", "length", "classes"),
    [
        ("goes.glb", 0.134, {"panel", "antenna-rod"}),
        ("tdrs-a.glb", 0.887, {"panel", "body", "antenna"}),
        ("NPP_16.stl", 116.46, set()),
        ("icesat2.glb", 7.56, set()),
        ("hubble.glb", 16.73, set()),
        ("juno.glb", 18.54, {"panel", "antenna"}),
    ],
)
def test_nasas_models_get_no_scale_and_no_class_that_they_do_not_state(
    shared_data, name, length, classes
):
    model = import_model(shared_data / "models" / name)
    assert model.length == pytest.approx(length, rel=0.005) and not model.has_scale
    assert set(model.spacecraft.instances.values()) == classes | {None}


def test_landsats_main_panels_are_not_solar_panels(shared_data):
    meshes = import_model(shared_data / "models/landsat8.glb").meshes
    assert {p.component for p in meshes if "mainpanels" in p.pbr.name} == {None}
    assert {p.instance for p in meshes if "solarpanel" in p.pbr.name} == {"panel-1"}


def test_an_fbx_files_missing_texture_is_named_and_is_not_magenta(shared_data):
    model = import_model(shared_data / "models/satellite_telescope.fbx")
    assert "solarpanels.png" in model.notes[0]
    assert len(model.spacecraft.faces) == 2756
    for part in model.spacecraft.parts:
        assert part.material.colour_map is None
        assert part.material.diffuse(550) > 0.5 * min(part.material.diffuse([470, 650]))


STEP_SPHERE = """ISO-10303-21;
HEADER;
FILE_DESCRIPTION((''),'2;1');
FILE_NAME('','',(''),(''),'','','');
FILE_SCHEMA(('AUTOMOTIVE_DESIGN'));
ENDSEC;
DATA;
#1=APPLICATION_CONTEXT('');
#2=PRODUCT('Bus','Bus','',(#3));
#3=PRODUCT_CONTEXT('',#1,'mechanical');
#4=PRODUCT_DEFINITION_FORMATION('','',#2);
#5=PRODUCT_DEFINITION_CONTEXT('part definition',#1,'design');
#6=PRODUCT_DEFINITION('design','',#4,#5);
#7=PRODUCT_DEFINITION_SHAPE('','',#6);
#8=SHAPE_DEFINITION_REPRESENTATION(#7,#9);
#9=ADVANCED_BREP_SHAPE_REPRESENTATION('',(#10),#30);
#10=MANIFOLD_SOLID_BREP('',#11);
#11=CLOSED_SHELL('',(#12));
#12=ADVANCED_FACE('',(#13),#17,.T.);
#13=FACE_BOUND('',#14,.T.);
#14=VERTEX_LOOP('',#15);
#15=VERTEX_POINT('',#16);
#16=CARTESIAN_POINT('',(0.,0.,1500.));
#17=SPHERICAL_SURFACE('',#18,500.);
#18=AXIS2_PLACEMENT_3D('',#19,#20,#21);
#19=CARTESIAN_POINT('',(0.,0.,2000.));
#20=DIRECTION('',(0.,0.,1.));
#21=DIRECTION('',(1.,0.,0.));
#30=(GEOMETRIC_REPRESENTATION_CONTEXT(3)GLOBAL_UNIT_ASSIGNED_CONTEXT((#31,#32))
REPRESENTATION_CONTEXT('',''));
#31=(LENGTH_UNIT()NAMED_UNIT(*)SI_UNIT(.MILLI.,.METRE.));
#32=(NAMED_UNIT(*)PLANE_ANGLE_UNIT()SI_UNIT($,.RADIAN.));
ENDSEC;
END-ISO-10303-21;
"""


def test_a_step_file_keeps_its_declared_unit_and_its_axes(tmp_path):
    pytest.importorskip("cascadio")
    (path := tmp_path / "ball.STEP").write_text(STEP_SPHERE)
    assert_allclose(import_model(path).bounds, [(-0.5, -0.5, 1.5), (0.5, 0.5, 2.5)], atol=0.01)
    (tmp_path / "ball.yaml").write_text("unit: mm\nkeypoints: {top: [0, 0, 2500]}")
    assert_allclose(load_spacecraft(path).parts[0].keypoints_m["top"], (0, 0, 0.5), atol=0.01)
    path.write_text("no solid here")
    with pytest.raises(InputError, match=r"ball\.STEP"):
        import_model(path)
