"""Gives scenes to render_peer.py, and tunes its settings to a given error."""

import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from orbitsynth.render.backend import build_scene_batch
from orbitsynth.render.cycles.distant_views import approximate_distant_view
from orbitsynth.render.cycles.requests import encode_window
from orbitsynth.render.cycles.windows import Window
from orbitsynth.render.views import draw_outline
from orbitsynth.spacecraft.materials import METAL_SPECULAR_FRACTION

BLENDERPROC_VARIABLE = "OUTSIDE_OF_THE_INTERNAL_BLENDER_PYTHON_ENVIRONMENT_BUT_IN_RUN_SCRIPT"
MAX_STEP_COUNT = 8
GAIN_PER_DOUBLING_DB = 3.2
MAX_GAIN_PER_DOUBLING_DB = 12


def list_strategies(sample_count):
    """Return functions from an effort, to which time is roughly proportional, to Cycles' settings.

    An effort of 1 is `sample_count` uniform samples.
    """
    plain = {"use_adaptive_sampling": False, "use_denoising": False, "adaptive_min_samples": 0}
    plain |= {"blur_glossy": 0.0, "sample_clamp_indirect": 0.0}
    smoothed = {
        "blur_glossy": 1.0,
        "sample_clamp_indirect": 10.0,
    }  # Blender's defaults, which bias the flux.

    def count_samples(effort):
        return max(1, round(sample_count * effort))

    def adapt(effort, threshold):
        limit = threshold / (sample_count * effort) ** 0.5
        return plain | {
            "use_adaptive_sampling": True,
            "adaptive_threshold": limit,
            "samples": count_samples(1.5 * effort),
        }

    return {
        "uniform": lambda effort: plain | {"samples": count_samples(effort)},
        "adaptive": lambda effort: adapt(effort, 0.3),
        "smoothed": lambda effort: adapt(effort, 0.3) | smoothed,
        "denoised": lambda effort: plain | smoothed | {
            "use_denoising": True, "denoising_quality": "FAST", "denoising_prefilter": "FAST",
            "samples": count_samples(effort / 6),
        },
    }  # fmt: skip


class Peer:
    """The peer's process under the interpreter `python`, with `scenes` written to `directory`."""

    def __init__(self, python, directory, scenes, has_labels, *arguments):
        self._directory = Path(directory)
        _write_job(self._directory, scenes, has_labels)
        self._process = subprocess.Popen(
            [python, Path(__file__).with_name("render_peer.py"), directory, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "PYTHONPATH": "", BLENDERPROC_VARIABLE: "1"},
        )
        self.render(list_strategies(1)["uniform"](1))  # Start-up is excluded on both sides.

    def render(self, settings):
        """Return the seconds for all scenes with Cycles' `settings`, and their radiances."""
        print(json.dumps(settings), file=self._process.stdin, flush=True)
        duration_s = float(self._process.stdout.readline())
        return duration_s, list(np.load(self._directory / "images.npz").values())

    def tune_strategy(self, strategy, score_images, targets_db, max_s):
        """Return the seconds that `strategy` needs for each of `targets_db`, and its trials.

        The seconds are interpolated between trials on both sides of the targets. They are infinite if
        it cannot reach the targets within `max_s`.
        """
        trials = []
        effort = 1.0
        for _ in range(MAX_STEP_COUNT):
            settings = strategy(effort)
            duration_s, images = self.render(settings)
            trials.append((score_images(images), duration_s, settings["samples"]))
            scores_db = [trial[0] for trial in trials]
            is_too_good = min(scores_db) > min(targets_db) and settings["samples"] > 1
            # No strategy gains more than this from a doubling of its time.
            optimistic_s = duration_s * 2 ** (
                (max(targets_db) - max(scores_db)) / MAX_GAIN_PER_DOUBLING_DB
            )
            is_too_poor = max(scores_db) < max(targets_db) and optimistic_s < max_s
            if not (is_too_good or is_too_poor):
                break
            deficit_db = (min(targets_db) if is_too_good else max(targets_db)) - scores_db[-1]
            effort *= np.clip(
                2 ** ((deficit_db + np.copysign(0.7, deficit_db)) / GAIN_PER_DOUBLING_DB), 0.25, 4
            )
        scores_db, durations_s, _ = np.array(sorted(trials)).T
        return np.exp(np.interp(targets_db, scores_db, np.log(durations_s), right=np.inf)), trials

    def close(self):
        self._process.communicate()


def _write_job(directory, scenes, has_labels):
    numbers = {
        each: n for n, each in enumerate(dict.fromkeys(s.articulated_spacecraft for s in scenes))
    }
    arrays = {}
    materials = {}
    frames = []
    for scene in scenes:
        spacecraft = scene.articulated_spacecraft
        batch = build_scene_batch([scene], [0])
        mesh = batch.mesh
        members = {
            "vertices": spacecraft.vertices_m.astype(np.float32),
            "faces": mesh.faces,
            "instances": np.repeat(
                spacecraft.part_instance_ids, [len(p.faces) for p in spacecraft.parts]
            ),
            "material_index": mesh.material_indices,
            "use_smooth": mesh.smooth,
            "uv": np.zeros(0) if mesh.uv is None else mesh.uv,
        } | {f"texture{index}": pixels for index, pixels in enumerate(mesh.textures)}
        arrays |= {f"{numbers[spacecraft]}/{name}": array for name, array in members.items()}
        rows = zip(mesh.roughness, mesh.metallic, mesh.texture_indices, strict=True)
        materials[spacecraft] = [
            {"roughness": r, "metallic": m, "maps": maps} for r, m, maps in rows
        ]
        frames.append({"spacecraft": numbers[spacecraft], **_describe_frame(mesh, batch.frames[0])})
    np.savez(directory / "arrays.npz", **arrays)
    job = {
        "frames": frames,
        "materials": list(materials.values()),
        "has_labels": has_labels,
        "metal_fraction": METAL_SPECULAR_FRACTION,
    }
    (directory / "job.json").write_text(json.dumps(job, default=lambda value: value.tolist()))


def _describe_frame(mesh, frame):
    left, top, width, height = cv2.boundingRect(draw_outline(mesh, frame))
    camera, pose = approximate_distant_view(frame.camera, frame.poses[0], frame.radius_m)
    view = encode_window(
        replace(frame, camera=camera, poses=pose[None]), Window(0, 0, *camera.size_px), 0
    )
    view["render"] |= {
        "border_min_x": (left + 0.1) / camera.width,
        "border_max_x": (left + width + 0.1) / camera.width,
        "border_min_y": 1 - (top + height - 0.1) / camera.height,
        "border_max_y": 1 - (top - 0.1) / camera.height,
    }
    return view | {
        "albedos": frame.reflectances,
        "directions": frame.light_directions[0],
        "irradiances": frame.light_irradiances,
        "diameters_rad": frame.light_diameters_rad,
    }
