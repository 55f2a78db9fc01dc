"""A material as model files state it, and the decoding of its maps."""

import io
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from orbitsynth.arrays import Array
from orbitsynth.radiometry.spectra import build_grey_spectrum, build_rgb_spectrum
from orbitsynth.spacecraft.materials import Material, Texture

MAX_TEXTURE_SIZE_PX = 2048
MIN_OPAQUE_ALPHA = 0.2  # A blended surface is opaque from this alpha up, and removed below it.
GLASS_REFLECTANCE = 0.04


@dataclass(frozen=True, eq=False)
class PbrMaterial:
    """A material in glTF's metallic–roughness model."""

    name: str = ""
    colour: tuple[float, ...] | None = None
    """Linear; None if the file has no colour."""
    metallic: float = 0.0
    roughness: float = 0.5
    emission: tuple[float, ...] = (0.0, 0.0, 0.0)
    maps: dict[str, Texture] = field(default_factory=dict)
    """By the name of the field of `Material`."""
    is_opaque: Array | bool = True
    """For the whole surface, or by texel."""

    @property
    def material(self) -> Material:
        colour = np.clip(self.colour or (0.5,) * 3, 0, 1)
        return Material(
            self.name or "default",
            build_rgb_spectrum(*(colour * (1 - GLASS_REFLECTANCE)).tolist()),
            build_grey_spectrum(GLASS_REFLECTANCE),
            float(np.clip(self.roughness, 0, 1)),
            float(np.clip(self.metallic, 0, 1)),
            build_rgb_spectrum(*np.maximum(self.emission, 0.0).tolist()),
            **self.maps,
        )


@dataclass(frozen=True, eq=False)
class DecodedImage:
    """An image's colour, which all materials that use it share, and its 8-bit alpha."""

    texture: Texture
    alpha: Array


def decode_image(content: bytes) -> DecodedImage | None:
    """Return the image file `content`, reduced to `MAX_TEXTURE_SIZE_PX`, or None if it is corrupt."""
    try:
        with Image.open(io.BytesIO(content)) as source:
            is_16_bit = source.mode.startswith("I")
            image = Image.fromarray((np.asarray(source) >> 8).astype("u1")) if is_16_bit else source
            bands = image.convert("RGBA").split()
    except OSError, ValueError, SyntaxError, Image.DecompressionBombError:
        return None
    factor = -(-max(image.size) // MAX_TEXTURE_SIZE_PX)
    # Band by band, since Pillow would otherwise weight the colours by an alpha that may be data.
    *colours, alpha = (np.asarray(band.reduce(factor)) for band in bands)
    return DecodedImage(Texture(np.dstack(colours)), alpha)


def compute_opacity(alpha: float, texel_alphas: Array | None, cutoff: float) -> Array | bool:
    """Return where `alpha` times the 8-bit `texel_alphas` reaches `cutoff`; a bool if it is uniform."""
    if texel_alphas is None:
        return alpha >= cutoff
    is_opaque = texel_alphas >= 255 * cutoff / max(alpha, 1e-9)
    return bool(is_opaque.flat[0]) if is_opaque.all() or not is_opaque.any() else is_opaque


def pack_metallic_roughness(metallic: Array | None, roughness: Array | None) -> Texture:
    """Return the map of two 8-bit channels, of which one may be None or have another size."""
    height, width = max(c.shape for c in (metallic, roughness) if c is not None)
    channels = [
        np.full((height, width), 255, np.uint8)
        if channel is None
        else np.asarray(Image.fromarray(channel).resize((width, height)))
        for channel in (None, roughness, metallic)
    ]
    return Texture(np.dstack(channels))


def scale_normal_map(texture: Texture, strength: float) -> Texture:
    """Return the normal map `texture` with its slopes multiplied by `strength`."""
    if strength == 1:
        return texture
    normals = (texture.pixels / np.float32(127.5) - 1) * np.array([strength, strength, 1], "f4")
    normals /= np.maximum(np.linalg.norm(normals, axis=2, keepdims=True), 1e-6)
    return Texture(np.rint(127.5 * (normals + 1)).astype(np.uint8))
