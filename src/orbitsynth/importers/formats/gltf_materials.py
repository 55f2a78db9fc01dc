"""Converts glTF materials."""

from dataclasses import replace
from functools import cache

import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.importers.file_mesh import NO_UV, OTHER_UV
from orbitsynth.importers.formats.gltf_document import GltfDocument, Json, get_extension
from orbitsynth.importers.materials import (
    MIN_OPAQUE_ALPHA,
    DecodedImage,
    PbrMaterial,
    compute_opacity,
    decode_image,
    pack_metallic_roughness,
    scale_normal_map,
)

REPEAT = 10497
IMAGE_EXTENSIONS = ("EXT_texture_webp", "EXT_texture_avif")
SPECULAR_GLOSSINESS = "KHR_materials_pbrSpecularGlossiness"


class MaterialReader:
    """Converts each material and decodes each image of `document` once."""

    def __init__(self, document: GltfDocument) -> None:
        self._document = document
        self._record_omission = document.assets.record_omission
        self._get_image = cache(self._decode_image)
        self._get_material = cache(self._convert_material)

    def read_material(
        self, index: int | None, attributes: dict[str, Array]
    ) -> tuple[PbrMaterial, Floats | None]:
        """Return the material at `index`, and the coordinates of each vertex on its maps."""
        if index is None:
            return PbrMaterial(), None
        pbr, reference = self._get_material(index)
        is_blended = self._document.root["materials"][index].get("alphaMode", "OPAQUE") != "OPAQUE"
        if (
            is_blended
            and (attributes.get("COLOR_0", np.ones((1, 3)))[:, 3:] < MIN_OPAQUE_ALPHA).any()
        ):
            self._record_omission("transparency by vertex is ignored", pbr.name)
        if reference is None:
            return pbr, None
        uv_set, matrix = _get_coordinates(reference)
        if uv_set not in attributes:
            self._record_omission(NO_UV, pbr.name)
            return replace(pbr, maps={}, is_opaque=pbr.is_opaque is not False), None
        uv = np.nan_to_num(attributes[uv_set] @ np.array(matrix)[:2] + matrix[2])
        root = self._document.root
        sampler_index = root["textures"][reference["index"]].get("sampler")
        sampler = {} if sampler_index is None else root["samplers"][sampler_index]
        repeats = [sampler.get(axis, REPEAT) == REPEAT for axis in ("wrapS", "wrapT")]
        if ((np.abs(uv - 0.5).max(axis=0) > 0.51) & ~np.array(repeats)).any():
            self._record_omission("clamped and mirrored textures repeat instead", pbr.name)
        return pbr, uv * (1, -1) + (0, 1)

    def _convert_material(self, index: int) -> tuple[PbrMaterial, Json | None]:
        """Return the material, and the texture reference that sets the coordinates of all its maps."""
        source = self._document.root["materials"][index]
        name = str(source.get("name", ""))
        values = source.get("pbrMetallicRoughness", {})
        if is_glossy := SPECULAR_GLOSSINESS in source.get("extensions", {}):
            values = _convert_specular_glossiness(get_extension(source, SPECULAR_GLOSSINESS))
        references = {
            "colour_map": values.get("baseColorTexture"),
            "metallic_roughness_map": values.get("metallicRoughnessTexture"),
            "normal_map": source.get("normalTexture"),
            "emission_map": source.get("emissiveTexture"),
        }
        images = {}
        first = None
        for field, reference in references.items():
            if reference and (image := self._find_image(reference)):
                first = first or reference
                if _get_coordinates(reference) == _get_coordinates(first):
                    images[field] = image
                else:
                    self._record_omission(OTHER_UV, name)
        maps = {field: image.texture for field, image in images.items()}
        roughness = values.get("roughnessFactor", 1.0)
        if is_glossy and (image := images.get("metallic_roughness_map")):
            texels = np.rint(255 - (1 - roughness) * image.alpha).clip(0, 255).astype(np.uint8)
            maps["metallic_roughness_map"] = pack_metallic_roughness(None, texels)
            roughness = 1.0
        if "normal_map" in maps:
            strength = source["normalTexture"].get("scale", 1)
            maps["normal_map"] = scale_normal_map(maps["normal_map"], strength)
        strength = get_extension(source, "KHR_materials_emissive_strength").get(
            "emissiveStrength", 1
        )
        if references["emission_map"] and "emission_map" not in maps:
            strength = 0  # The factor alone would light the whole surface.
        *colour, alpha = map(float, values.get("baseColorFactor", (1, 1, 1, 1)))
        cutoffs = {"MASK": source.get("alphaCutoff", 0.5), "BLEND": MIN_OPAQUE_ALPHA}
        alphas = images["colour_map"].alpha if "colour_map" in images else None
        pbr = PbrMaterial(
            name,
            tuple(colour),
            float(values.get("metallicFactor", 1)),
            float(roughness),
            tuple(float(strength * value) for value in source.get("emissiveFactor", (0, 0, 0))),
            maps,
            compute_opacity(alpha, alphas, cutoffs.get(source.get("alphaMode"), 0.0)),
        )
        return pbr, first

    def _find_image(self, reference: Json) -> DecodedImage | None:
        texture = self._document.root["textures"][reference["index"]]
        for owner in (*(get_extension(texture, name) for name in IMAGE_EXTENSIONS), texture):
            if "source" in owner:
                return self._get_image(owner["source"])
        self._record_omission(
            "a plain colour replaces KTX2 (Basis) and DDS textures. Export with PNG, JPEG or WebP"
        )
        return None

    def _decode_image(self, index: int) -> DecodedImage | None:
        document = self._document
        source = document.root["images"][index]
        uri = source.get("uri", "")
        if uri and not uri.startswith("data:"):
            return document.assets.read_image(uri)
        content = document.read_uri(uri) if uri else document.read_view(source["bufferView"])
        if (image := decode_image(bytes(content or b""))) is None:
            name = str(source.get("name", f"image {index}"))
            self._record_omission("a plain colour replaces images that cannot be decoded", name)
        return image


def _get_coordinates(reference: Json) -> tuple[str, list[list[float]]]:
    """Return the attribute that a texture reference uses, and the affine matrix [3, 2] for its rows."""
    transform = get_extension(reference, "KHR_texture_transform")
    scale_u, scale_v = transform.get("scale", (1, 1))
    cosine = np.cos(transform.get("rotation", 0))
    sine = np.sin(transform.get("rotation", 0))
    rows = [[scale_u * cosine, -scale_u * sine], [scale_v * sine, scale_v * cosine]]
    uv_set = transform.get("texCoord", reference.get("texCoord", 0))
    return f"TEXCOORD_{uv_set}", [*rows, list(transform.get("offset", (0, 0)))]


def _convert_specular_glossiness(values: Json) -> Json:
    """Return the metallic–roughness form. A metal is a bright specular colour on a dark diffuse one."""
    *diffuse, alpha = values.get("diffuseFactor", (1, 1, 1, 1))
    specular = values.get("specularFactor", (1, 1, 1))
    is_metal = max(diffuse) < 0.1 and max(specular) > 0.3 and "diffuseTexture" not in values
    return {
        "baseColorFactor": (*(specular if is_metal else diffuse), alpha),
        "baseColorTexture": values.get("diffuseTexture"),
        "metallicFactor": float(is_metal),
        "roughnessFactor": 1 - values.get("glossinessFactor", 1),
        "metallicRoughnessTexture": values.get("specularGlossinessTexture"),
    }
