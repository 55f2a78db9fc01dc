"""Reads Wavefront OBJ: assimp parses the geometry, and the material libraries are key–value lines."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.importers.assets import Assets
from orbitsynth.importers.file_mesh import (
    MAX_FILE_MB,
    NO_SURFACE,
    NO_UV,
    OTHER_UV,
    FileMesh,
    check_triangle_count,
)
from orbitsynth.importers.formats.assimp import parse_geometry
from orbitsynth.importers.materials import (
    MIN_OPAQUE_ALPHA,
    DecodedImage,
    PbrMaterial,
    compute_opacity,
    pack_metallic_roughness,
    scale_normal_map,
)
from orbitsynth.parsing.paths import escape_invalid_utf8
from orbitsynth.parsing.text_files import read_text

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
MAP_OPTION = re.compile(
    rf"-(s|o|t|mm)((?: +{NUMBER}(?= )){{1,3}}) +|-(bm|blend[uv]|boost|cc|clamp|imfchan|texres|type) +(\S+) +"
)
NORMAL_KEYS = ("norm", "map_bump", "bump")
MAP_KEYS = ("map_kd", "map_d", "map_pr", "map_pm", "map_ke", *NORMAL_KEYS)
UNSUPPORTED_MAP_KEYS = ("map_ks", "map_ns", "map_ps", "disp", "decal", "refl", "map_refl")


def read_obj(path: Path, assets: Assets) -> list[FileMesh]:
    """Return the meshes of the OBJ file at `path`, recording its dependencies in `assets`."""
    current = {"o": "", "g": "", "usemtl": ""}
    states = {tuple(current.values()): 0}
    library: dict[str, dict[str, str]] = {}

    def rewrite_statement(match: re.Match[str]) -> str:
        # assimp merges objects with groups, so each combination gets a numbered material instead.
        keyword = match[1]
        value = match[2].strip()
        if keyword in current:
            current.update({keyword: value} | ({"g": ""} if keyword == "o" else {}))
            return f"\nusemtl {states.setdefault(tuple(current.values()), len(states))}"
        if keyword == "mtllib":
            library.update(_read_libraries(value, assets))
        else:
            assets.record_omission(NO_SURFACE)
        return ""

    text = _read_statements(path, MAX_FILE_MB)
    text = re.sub(r"\n(o|g|usemtl|mtllib|l|p|curv2?|surf)(?=[ \n])(.*)", rewrite_statement, text)
    text = re.sub(r"\nf(?: ++[^ \n]++){0,2}+ *(?=\n)", "", re.sub("#.*", "", text))
    if not (face_count := text.count("\nf ")):
        return []
    check_triangle_count(path, face_count)
    names = list(states)
    materials: dict[tuple[str, bool], tuple[PbrMaterial, Floats]] = {}
    meshes = []
    for mesh in parse_geometry(f"usemtl 0{text}".encode(errors="replace"), ".obj"):
        object_name, group_name, material_name = names[int(mesh.pbr.name)]
        key = (material_name, mesh.uv is not None)
        if key not in materials:
            materials[key] = _build_material(*key, library.get(material_name), assets)
        pbr, (scale, offset) = materials[key]
        object_names = [n for n in dict.fromkeys((group_name, object_name)) if n and n != "default"]
        object_names = object_names or [material_name or path.name]
        uv = None if mesh.uv is None else mesh.uv * scale + offset
        meshes.append(
            replace(
                mesh, object_names=tuple(map(escape_invalid_utf8, object_names)), pbr=pbr, uv=uv
            )
        )
    return meshes


def _read_statements(path: Path, limit_mb: float) -> str:
    """Return the text with each statement after a line break, and spaces as its only white space."""
    text = read_text(path, limit_mb=limit_mb, errors="surrogateescape")
    text = re.sub(r"[\t\f\v\xa0]", " ", f"\n{text}\n")
    # The backslash that ends a Windows path in a comment continues nothing.
    return re.sub(r"\\ *\n", " ", re.sub(r"\n#.*", "", re.sub(r"\n +", "\n", text)))


def _read_libraries(names: str, assets: Assets) -> dict[str, dict[str, str]]:
    """Return each material's statements. `names` are file names, which may contain spaces."""
    materials: dict[str, dict[str, str]] = {}
    for name in re.split(r"(?i)(?<=\.mtl)\"? +", names.partition(" #")[0] or names):
        if name and (path := assets.find_file(name.strip('"'))):
            assets.directories.insert(0, path.parent)
            statements: dict[str, str] = {}
            for keyword, value in re.findall(r"\n(\w+) *(.*)", _read_statements(path, 50)):
                if keyword.lower() == "newmtl":
                    statements = materials[value.strip()] = {}
                else:
                    statements[keyword.lower()] = value.strip()
    return materials


def _parse_numbers(text: str) -> list[float]:
    return list(map(float, re.findall(NUMBER, text.partition("#")[0].replace(",", "."))))


def _parse_map(text: str) -> tuple[str, dict[str, list[float]]]:
    """Return the file name and the numeric options of a map statement."""
    options = {}
    while match := MAP_OPTION.match(text):
        options[match[1] or match[3]] = _parse_numbers(match[2] or match[4])
        text = text[match.end() :]
    return re.sub(r"(\.\w+\"?) +#.*", r"\1", text).strip('"'), options


def _read_maps(
    name: str, has_uv: bool, statements: dict[str, str], assets: Assets
) -> tuple[dict[str, DecodedImage], Floats]:
    """Return the images by keyword, and the scale and offset [2, 2] of their coordinates."""
    images = {}
    transforms = []
    for key in filter(statements.get, UNSUPPORTED_MAP_KEYS):
        assets.record_omission("these kinds of map are not rendered", key)
    for key in filter(statements.get, MAP_KEYS):
        file_name, options = _parse_map(statements[key])
        if not has_uv:
            assets.record_omission(NO_UV, name)
        elif image := assets.read_image(file_name):
            transforms.append(
                [[*options.get("s", []), 1, 1][:2], [*options.get("o", []), 0, 0][:2]]
            )
            if transforms[-1] != transforms[0]:
                assets.record_omission(OTHER_UV, name)
            elif key not in NORMAL_KEYS:
                images[key] = image
            elif np.ptp(image.texture.pixels.mean(axis=(0, 1))) < 20:
                assets.record_omission("height maps are not rendered, only normal maps", file_name)
            else:
                texture = scale_normal_map(image.texture, [*options.get("bm", []), 1][0])
                images.setdefault("norm", replace(image, texture=texture))
    return images, np.array(transforms[0] if transforms else [(1, 1), (0, 0)], float)


def _build_material(
    name: str, has_uv: bool, statements: dict[str, str] | None, assets: Assets
) -> tuple[PbrMaterial, Floats]:
    if statements is None:
        if name and name != "(null)" and not any(".mtl" in n.lower() for n in assets.missing):
            assets.record_omission("no material library defines these materials", name)
        return PbrMaterial(escape_invalid_utf8(name)), np.array([(1.0, 1.0), (0.0, 0.0)])
    values = {key: numbers for key, text in statements.items() if (numbers := _parse_numbers(text))}
    images, transform = _read_maps(name, has_uv, statements, assets)
    fields = {"map_kd": "colour_map", "map_ke": "emission_map", "norm": "normal_map"}
    maps = {field: images[key].texture for key, field in fields.items() if key in images}
    # A map replaces its constant, as in Blender. One number is a grey.
    values |= {key.removeprefix("map_"): [1.0] for key in images}
    colour, emission = (tuple((3 * values[k])[:3]) if k in values else None for k in ("kd", "ke"))
    channels = {key: image.texture.pixels[..., 1] for key, image in images.items()}
    if "map_pr" in images or "map_pm" in images:
        maps["metallic_roughness_map"] = pack_metallic_roughness(
            channels.get("map_pm"), channels.get("map_pr")
        )
    alphas = (
        images[key].alpha if (key := "map_d") in images or (key := "map_kd") in images else None
    )
    if "map_d" in images and images["map_d"].alpha.min() == 255:
        alphas = channels["map_d"]
    phong_roughness = (2 / (max(values.get("ns", [1.0])[0], 0) + 2)) ** 0.25
    pbr = PbrMaterial(
        escape_invalid_utf8(name),
        colour,
        values.get("pm", [0.0])[0],
        values.get("pr", [phong_roughness])[0],
        emission or (0.0, 0.0, 0.0),
        maps,
        compute_opacity(values.get("d", [1.0])[-1], alphas, MIN_OPAQUE_ALPHA),
    )
    return pbr, transform
