"""Draws a model from several directions, with its axes, its scale and its named parts."""

import math
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np

from orbitsynth.arrays import Array
from orbitsynth.imaging.label_stage import get_class_ids
from orbitsynth.imaging.overlays import (
    build_contact_sheet,
    draw_axes,
    draw_text,
    get_class_colour,
    tint_classes,
)
from orbitsynth.imaging.views import Lighting, Views, sample_light_directions, sample_view
from orbitsynth.importers.load import ImportedModel
from orbitsynth.processes import count_available_cores
from orbitsynth.radiometry.colour import WHITE_RADIANCE, to_srgb8
from orbitsynth.render.backend import get_backend_type
from orbitsynth.render.denoiser import render_denoised
from orbitsynth.render.labels import VISIBLE, compute_labels
from orbitsynth.scenes.camera import Camera
from orbitsynth.scenes.scene import Light, Scene
from orbitsynth.spacecraft.geometry import Spacecraft

VIEWPOINTS = (48, 152, 170)
VIEW_SIZE_PX = (420, 400)
NAME_COLUMN_PX = 200
NAME_PITCH_PX = 17
MAX_NAME_LENGTH = 25
BACKGROUND_VALUE = 0.015


def draw_model_views(model: ImportedModel, renderer: str) -> Array:
    """Return three renders with axes and a scale bar, above the same views coloured by class."""
    spacecraft = _separate_named_parts(model)
    rng = np.random.default_rng(0)
    class_ids = get_class_ids(spacecraft, spacecraft.classes)
    camera = replace(Camera.from_fov(*VIEW_SIZE_PX, 30), projection="orthographic")
    views = Views(roll_deg=(0, 0), size=(0.92, 0.92), offset=0)
    margin = ((0, 0), (0, NAME_COLUMN_PX), (0, 0))
    renders = []
    overlays = []
    with closing(get_backend_type(renderer)(count_available_cores())) as backend:
        for viewpoint_index in VIEWPOINTS:
            fitted_camera, pose = sample_view(spacecraft, camera, views, viewpoint_index, rng)
            sun, _ = sample_light_directions(camera, pose, Lighting(phase_deg=(25, 25)), rng)
            scene = Scene(spacecraft, fitted_camera, pose, (Light(pose.rotation.inv().apply(sun)),))
            result = render_denoised(backend, scene, 0, "draft")
            background = BACKGROUND_VALUE * (1 - result.coverage[..., None])
            image = to_srgb8(result.radiance / WHITE_RADIANCE + background)
            labels = compute_labels(scene)
            renders.append(np.pad(image, margin))
            draw_axes(renders[-1], scene.rotation, (VIEW_SIZE_PX[0] + NAME_COLUMN_PX // 2, 90), 55)
            _draw_scale_bar(renders[-1], fitted_camera.focal_lengths_px[0], spacecraft.length_unit)
            overlays.append(np.pad(tint_classes(image, class_ids[labels.mask], 0.7), margin))
            for x, y in labels.keypoints["xy_px"][labels.keypoints["state"] == VISIBLE]:
                cv2.circle(overlays[-1], (round(x), round(y)), 2, (255, 255, 255), -1)
            _draw_part_names(overlays[-1], labels.mask, list(spacecraft.instances), class_ids)
    return build_contact_sheet(renders + overlays, len(VIEWPOINTS), spacecraft.classes)


def _separate_named_parts(model: ImportedModel) -> Spacecraft:
    """Return the spacecraft with an instance for each name that the image shows."""
    has_object_names = len({mesh.object_names[0] for mesh in model.meshes}) > 1
    parts = []
    for part, mesh in zip(model.spacecraft.parts, model.meshes, strict=True):
        is_grouped = part.component not in ("body", None) or not has_object_names
        name = part.instance if is_grouped else mesh.object_names[0]
        if has_object_names and mesh.reason.startswith("object") and is_grouped:
            name = f"{mesh.object_names[0]} ({name})"
        parts.append(replace(part, instance=f"{name}\n{part.component}"))
    return replace(model.spacecraft, parts=tuple(parts))


def _draw_scale_bar(image: Array, pixels_per_unit: float, unit: str) -> None:
    max_length = 0.8 * NAME_COLUMN_PX / pixels_per_unit
    decade = 10.0 ** math.floor(math.log10(max_length))
    length = max(step * decade for step in (1, 2, 5) if step * decade <= 1.001 * max_length)
    left = VIEW_SIZE_PX[0] + 15
    bottom = len(image) - 30
    image[bottom : bottom + 4, left : left + round(length * pixels_per_unit)] = 255
    draw_text(image, f"{length:g} {unit}", (left, bottom - 8))


def _draw_part_names(image: Array, mask: Array, names: list[str], class_ids: Array) -> None:
    """List the largest visible parts beside the view, each with a line to its innermost pixel."""
    areas_px = np.bincount(mask.ravel())[1:]
    largest = (
        np.argsort(-areas_px)[: min(len(image) // NAME_PITCH_PX - 1, (areas_px > 0).sum())] + 1
    )
    anchors = {}
    for instance_id in largest:
        distances = cv2.distanceTransform((mask == instance_id).astype(np.uint8), cv2.DIST_L1, 3)
        anchors[instance_id] = divmod(int(distances.argmax()), mask.shape[1])
    for rank, (instance_id, (row, column)) in enumerate(
        sorted(anchors.items(), key=lambda a: a[1])
    ):
        colour = get_class_colour(int(class_ids[instance_id]))
        y = round((rank + 1) * len(image) / (len(anchors) + 1))
        cv2.line(image, (column, row), (VIEW_SIZE_PX[0] + 4, y), colour, 1, cv2.LINE_AA)
        cv2.circle(image, (column, row), 2, (0, 0, 0), -1)
        name = names[instance_id - 1].rpartition("\n")[0]
        name = name if len(name) <= MAX_NAME_LENGTH else f"{name[:12]}..{name[-11:]}"
        draw_text(image, name, (VIEW_SIZE_PX[0] + 7, y + 4), colour)
