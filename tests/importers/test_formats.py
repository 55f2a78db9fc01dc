import io
import json

import numpy as np
import pytest
from model_files import SPECIFICATION_FILES, SQUARE, build_gltf, build_ply, encode_uri
from numpy.testing import assert_allclose
from PIL import Image

from orbitsynth import InputError
from orbitsynth.importers.images import read_image
from orbitsynth.importers.load import import_model

RED = (0.8, 0.1, 0.1)
BLUE = (0.1, 0.1, 0.8)
QUAD_OBJ = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n"


def compute_area(model):
    a, b, c = np.concatenate([mesh.corners for mesh in model.meshes]).swapaxes(0, 1)
    return np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2


def import_content(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return import_model(path)


def encode_png(colour):
    Image.new("RGB", (2, 2), colour).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


@pytest.fixture
def import_fault(shared_data):
    def import_directory(name):
        paths = (shared_data.parent / "faults/models" / name).iterdir()
        suffixes = (".obj", ".gltf", ".glb", ".fbx", ".blend")
        return import_model(next(path for path in paths if path.suffix in suffixes))

    return import_directory


@pytest.mark.parametrize("name", SPECIFICATION_FILES)
def test_geometry_follows_the_specification(tmp_path, name):
    content, expected_area = SPECIFICATION_FILES[name]
    model = import_content(tmp_path / name, content)
    assert compute_area(model) == pytest.approx(expected_area)
    assert bool(model.omissions) == (name == "lines.obj")


@pytest.mark.parametrize(
    ("name", "area", "wing_colour", "note"),
    [
        ("gltf-plain", 49.18, BLUE, ""),
        ("gltf-bom", 49.18, BLUE, ""),
        ("gltf-quantized", 49.18, None, ""),
        ("gltf-sparse", 36.59, None, ""),
        ("gltf-mesh-names-only", 49.18, None, ""),
        ("gltf-vertex-colour", 49.18, (0.05, 0.05, 0.5), ""),
        ("gltf-vertex-colour-nomat", 49.18, (0.05, 0.05, 0.5), ""),
        ("gltf-ktx2", 49.18, None, "KTX2"),
        ("gltfpack-default", 49.18, None, ""),
        ("obj-negative", 49.18, BLUE, ""),
        ("obj-no-lib", 49.18, None, "gone.mtl"),
        ("obj-two-libs", 49.18, BLUE, ""),
        ("obj-kd-one", 49.18, (0.1, 0.1, 0.1), ""),
        ("obj-mtl-comment", 49.18, BLUE, ""),
        ("obj-map-s-space", 49.18, (1, 1, 1), ""),
        ("obj-texture-no-uv", 49.18, BLUE, "no texture coordinates"),
    ],
)
def test_public_samples_give_the_same_spacecraft(import_fault, name, area, wing_colour, note):
    model = import_fault(name)
    assert compute_area(model) == pytest.approx(area, abs=0.01)
    assert {mesh.component for mesh in model.meshes} == {"body", "panel"}
    assert note in model.omissions[0] if note else not model.omissions
    wing = model.meshes[-1]
    if wing_colour:
        tint = 1 if wing.colours is None else wing.colours[0, 0]
        assert_allclose(np.multiply(wing.pbr.colour, tint), wing_colour, atol=0.003)


@pytest.mark.parametrize("name", ["gltf-uv-second", "gltf-uv-normalized", "gltf-specgloss"])
def test_texture_coordinates_select_the_red_quarter(import_fault, name):
    wing = import_fault(name).meshes[-1]
    pixels = wing.material.colour_map.pixels
    u, v = wing.uv.mean(axis=(0, 1))
    assert_allclose(pixels[int((1 - v) * len(pixels)), int(u * len(pixels))], (220, 30, 30))


def test_other_public_samples(import_fault):
    assert_allclose(np.ptp(import_fault("gltfpack-default").meshes[-1].uv), 1, atol=0.01)
    assert [mesh.pbr.colour for mesh in import_fault("obj-gbk").meshes].count(RED) == 1
    assert "SolarPanel_L" in import_fault("obj-d0-one").omissions[0]
    assert compute_area(import_fault("obj-two-sided")) == 8
    assert compute_area(import_fault("obj-concave")) == 8
    with pytest.raises(InputError, match=r"text.*binary"):
        import_fault("fbx-text")


def test_blenders_formats_keep_their_colours_and_opacity(import_fault):
    assert compute_area(import_fault("fbx-old")) == pytest.approx(24e4)  # In the file's cm².
    model = import_fault("blend")
    materials = {mesh.object_names[0]: mesh.pbr for mesh in model.meshes}
    assert compute_area(model) == pytest.approx(57.31, abs=0.01)
    assert_allclose(
        (*materials["Wing"].colour, materials["Wing"].metallic), (0.05, 0.05, 0.6, 0), atol=1e-6
    )
    assert "procedural" in model.omissions[0]


def test_gltf_maps_are_kept_with_their_transform(tmp_path):
    transform = {"offset": [0.25, 0], "rotation": np.pi / 2, "scale": [2, 3]}
    references = [
        {"index": i, "extensions": {"KHR_texture_transform": transform}} for i in range(4)
    ]
    colours = [(200, 0, 0), (0, 50, 255), (218, 128, 218), (0, 0, 9)]
    material = {
        "pbrMetallicRoughness": {
            "baseColorTexture": references[0],
            "metallicRoughnessTexture": references[1],
            "roughnessFactor": 0.05,
        },
        "normalTexture": references[2] | {"scale": 0},
        "emissiveTexture": references[3],
        "emissiveFactor": [1, 1, 1],
    }
    content = build_gltf(
        [SQUARE[:, :2].copy()],
        {"attributes": {"POSITION": 0, "TEXCOORD_0": 1}, "material": 0},
        materials=[material],
        textures=[{"source": i} for i in range(4)],
        images=[{"uri": encode_uri(encode_png(colour))} for colour in colours],
        extensionsUsed=["KHR_materials_clearcoat"],
    )
    model = import_content(tmp_path / "a.gltf", content)
    [part] = model.spacecraft.parts
    colours[2] = (128, 128, 255)
    assert [tuple(texture.pixels[0, 0]) for texture in part.material.maps] == colours
    assert (part.material.roughness, part.material.metallic) == (0.05, 1)
    # The extension's rotation takes +u to -v, with v downward.
    assert_allclose(part.uv[0], [(0.25, 1), (0.25, 3), (3.25, 1)], atol=1e-6)
    assert "KHR_materials_clearcoat" in model.omissions[0]


def test_obj_maps_groups_and_vertex_colours_are_kept(tmp_path):
    for name, colour in {"r": (9, 9, 9), "n n": (128, 128, 255), "e": (1, 2, 3)}.items():
        (tmp_path / f"{name}.png").write_bytes(encode_png(colour))
    maps = "map_Pr -s 2 2 r.png\nmap_Bump -s 2 2 -bm 1 n n.png\nmap_Ke -s 2 2 e.png\ndisp r.png"
    (tmp_path / "a.mtl").write_text(f"newmtl Material #1\n\tKd 0.5\nPm 0.7\n{maps}\n")
    text = f"mtllib a.mtl\n{QUAD_OBJ}o Wing\ng Cells\nusemtl Material #1\nf 1/1 2/2 3/3 4/4\n"
    model = import_content(tmp_path / "a.obj", text)
    [mesh] = model.meshes
    assert (mesh.object_names, mesh.component) == (("Cells", "Wing"), None)
    texels = [texture and tuple(texture.pixels[0, 0]) for texture in mesh.material.maps]
    assert texels == [None, (255, 9, 255), (128, 128, 255), (1, 2, 3)]
    assert (mesh.material.metallic, mesh.uv.max()) == (0.7, 2) and "disp" in model.omissions[0]
    text = "v 0 0 0 1 0.5 0\nv 1 0 0 1 0.5 0\nv 0 1 0 1 0.5 0\nf 1 2 3\n"
    assert_allclose(
        import_content(tmp_path / "b.obj", text).meshes[0].colours[0, 0], (1, 0.214, 0), atol=1e-3
    )


def test_ply_face_colours_follow_their_polygons(tmp_path):
    colours = b"property uchar red\nproperty uchar green\nproperty uchar blue\nend_header"
    content = build_ply("ascii").replace(b"end_header", colours)
    content = content.replace(b"6 7\n", b"6 7 255 0 0\n").replace(b"9 10\n", b"9 10 0 255 0\n")
    [mesh] = import_content(tmp_path / "a.ply", content).meshes
    assert mesh.colours[:, 0].tolist() == 6 * [[1, 0, 0]] + [[0, 1, 0]]


def test_back_faces_are_merged_unless_they_have_their_own_material(tmp_path):
    front = f"{QUAD_OBJ}usemtl a\nf 1 2 3 4\n"
    assert compute_area(import_content(tmp_path / "a.obj", front + "f 4 3 2 1\n")) == 1
    flipped_neighbour = QUAD_OBJ + "f 1 2 3\nf 4 3 1\n"
    assert compute_area(import_content(tmp_path / "a.obj", flipped_neighbour)) == 1
    model = import_content(tmp_path / "a.obj", front + "usemtl b\nf 4 3 2 1\n")
    assert_allclose([mesh.corners[..., 2].mean() for mesh in model.meshes], (0, -5e-5))


@pytest.mark.parametrize("name", ["skin.gltf", "white-space.obj", "text.ply", "little-endian.ply"])
def test_a_damaged_file_is_read_or_rejected(tmp_path, name):
    rng = np.random.default_rng(0)
    for attempt in range(8):
        content = bytearray(SPECIFICATION_FILES[name][0])
        content[rng.integers(len(content) // 2, len(content))] = rng.integers(256)
        try:
            model = import_content(
                tmp_path / name, bytes(content[: len(content) - attempt % 2 * 9])
            )
        except InputError as error:
            assert name in str(error)
        else:
            assert np.isfinite(model.spacecraft.vertices_m).all()


def test_instances_count_toward_the_triangle_limit(tmp_path):
    document = json.loads(SPECIFICATION_FILES["instances.gltf"][0])
    document["accessors"][1]["count"] = 10**9
    with pytest.raises(InputError, match="limit is 5,000,000"):
        import_content(tmp_path / "a.gltf", json.dumps(document))


@pytest.mark.parametrize("name", ["rgb12.png", "grey12.png"])
def test_a_12_bit_image_fills_the_range(shared_data, name):
    image = read_image(shared_data.parent / "faults/pictures" / name)
    assert (image.min(), image.max()) == (0, 255) and abs(image.mean() - 127.5) < 0.5
