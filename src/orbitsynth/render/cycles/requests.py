"""Translates meshes and frames into the arguments of Blender's worker."""

from typing import Any

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.render.backend import Mesh, RenderFrame
from orbitsynth.render.cycles.sampling import SamplePlan
from orbitsynth.render.cycles.windows import Window
from orbitsynth.spacecraft.materials import METAL_SPECULAR_FRACTION

# Constants of Cycles' adaptive sampling.
NOISE_FLOOR = 1e-4
THRESHOLD_FACTOR = 5.0

HIGHLIGHT_OVER_FLOOR = 5.0
MIN_RESOLUTION_PX = 4
SENSOR_WIDTH_MM = 36.0
OPENCV_TO_BLENDER = np.diag([1.0, -1.0, -1.0])


def encode_mesh(mesh: Mesh, vertices_m: Floats) -> dict[str, Any]:
    """Return the arguments of the worker's `load_mesh`."""
    materials = zip(mesh.roughness, mesh.metallic, mesh.texture_indices, strict=True)
    return {
        "mesh": {
            "vertices_m": vertices_m.astype(np.float32),
            "faces": mesh.faces,
            "uv": mesh.uv,
            "colours": mesh.colours,
            "material_index": mesh.material_indices,
            "smooth": mesh.smooth,
        },
        "materials": list(materials),
        "textures": mesh.textures,
        "metal_specular_fraction": METAL_SPECULAR_FRACTION,
    }


def encode_render_request(
    frame: RenderFrame, windows: list[Window], plan: SamplePlan
) -> tuple[dict[str, Any], Floats]:
    """Return the arguments of the worker's `render_windows`, and the 4 factors for its pixels."""
    sampling: dict[str, Any] = {
        "samples": plan.sample_count,
        "use_adaptive_sampling": plan.min_sample_count > 0,
    }
    exposure = 1.0
    if plan.min_sample_count:
        # Cycles stops a pixel when noise / (NOISE_FLOOR + √brightness) is below a threshold.
        # A tiny film exposure makes the floor significant, which spares the dim pixels.
        exposure = (HIGHLIGHT_OVER_FLOOR * NOISE_FLOOR) ** 2 / plan.highlight_radiance
        limit = exposure * plan.noise_limit / ((1 + HIGHLIGHT_OVER_FLOOR) * NOISE_FLOOR)
        sampling["adaptive_min_samples"] = plan.min_sample_count
        sampling["adaptive_threshold"] = limit / THRESHOLD_FACTOR
    lights = zip(
        frame.light_directions[0], frame.light_irradiances, frame.light_diameters_rad, strict=True
    )
    seeds = np.random.default_rng(frame.seed).integers(2**31, size=len(windows)).tolist()
    request = {
        "lights": [{"direction": d, "irradiance": e, "diameter_rad": a} for d, e, a in lights],
        "sampling": sampling | {"film_exposure": exposure},
        "windows": [encode_window(frame, *pair) for pair in zip(windows, seeds, strict=True)],
    }
    return request, np.array([*[1 / exposure] * 3, 1], np.float32)


def encode_window(frame: RenderFrame, window: Window, seed: int) -> dict[str, Any]:
    """Return Blender's camera and render settings for `window` of `frame`."""
    (fx, _, cx), (_, fy, cy), _ = frame.camera.matrix
    width = max(window.width, MIN_RESOLUTION_PX)
    height = max(window.height, MIN_RESOLUTION_PX)
    rotation = frame.poses[0, :3, :3]
    translation_m = frame.poses[0, :3, 3]
    if frame.camera.is_orthographic:
        translation_m = np.append(translation_m[:2], 2 * frame.radius_m)
        lens = {"type": "ORTHO", "ortho_scale": width / fx}
    else:
        lens = {"type": "PERSP", "lens": fx / width * SENSOR_WIDTH_MM}
    pose = np.column_stack([rotation.T @ OPENCV_TO_BLENDER, -rotation.T @ translation_m])
    return {
        "seed": seed,
        "pose": [*pose.tolist(), [0, 0, 0, 1]],
        "camera": {
            **lens,
            "clip_start": max(translation_m[2] - 1.5 * frame.radius_m, 1e-3 * frame.radius_m),
            "clip_end": abs(translation_m[2]) + 1.5 * frame.radius_m,
            "shift_x": (window.x + (width - 1) / 2 - cx) / width,
            "shift_y": (cy - window.y - (height - 1) / 2) / width * fx / fy,
        },
        "render": {
            "resolution_x": width,
            "resolution_y": height,
            "pixel_aspect_x": max(fy / fx, 1.0),
            "pixel_aspect_y": max(fx / fy, 1.0),
        },
    }
