"""The sense stage: clean radiance in, stored images out."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import cv2
import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.errors import InputError
from orbitsynth.imaging.chunks import map_frames, split_chunks
from orbitsynth.noise.poisson_gaussian import compute_snr_db
from orbitsynth.noise.sensor_model import CustomEffect, Exposure, SensorModel
from orbitsynth.radiometry.spectra import Bands
from orbitsynth.runner.recipe import Stage, StageContext
from orbitsynth.scenes.camera import Camera
from orbitsynth.store.content import Field, Output, Scalar

NOISE_FREE_FRAME_COUNT = 6
MIN_VISIBLE_AREA_PX = 0.25
MAX_SATURATED_FRACTION = 0.9


@dataclass(frozen=True, eq=False)
class SensorChannel:
    """One stored image, or series of images, of an item."""

    name: str
    clean_name: str
    """The array of the member `clean` that it senses."""
    camera: Camera
    bands: Sequence[Bands]
    """For each frame."""
    sensor: SensorModel
    saturation: float
    """The lowest stored value that counts as saturated."""
    attrs: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class SensingPlan:
    """How a dataset kind senses one item."""

    channels: Sequence[SensorChannel]
    duration_s: float
    sun_directions: Floats
    """[frames, 3] in the camera frame."""
    time_s: Floats | None = None
    """The frames' times. If None, the item is a still, whose arrays have no frame axis."""
    extra: Output = field(default_factory=lambda: Output({}))
    """Further arrays and attributes of the item."""


@dataclass(frozen=True)
class SenseSettings:
    plan_sensing: Callable[[StageContext], SensingPlan]
    effects: tuple[CustomEffect, ...]


def build_sense_stage(
    plan_sensing: Callable[[StageContext], SensingPlan],
    dependencies: tuple[str, ...],
    effects: tuple[CustomEffect, ...],
) -> Stage:
    """Return the stage that writes each channel of the plan that `plan_sensing` returns.

    A user's `effects` follow the built-in effects of their domain, in every channel.
    """
    return Stage(
        "sense", sense_item, SenseSettings(plan_sensing, effects), ("render/clean", *dependencies)
    )


def sense_item(context: StageContext) -> Iterator[Output]:
    """Yield an item's images in chunks of frames, and then its statistics."""
    plan = context.settings.plan_sensing(context)
    readers = [_ChannelReader(context, plan, channel) for channel in plan.channels]
    is_still = plan.time_s is None

    def read_chunk(name: str, chunk: range) -> Floats:
        array = context.inputs.get_array(f"clean/{name}")
        values = array[()][None] if is_still else array[chunk.start : chunk.stop]
        # OpenCV converts float16 several times faster than NumPy.
        rows = cv2.multiply(values.reshape(len(values), -1), 1.0, dtype=cv2.CV_32F)
        return np.asarray(rows, np.float32).reshape(values.shape)

    # A user's effect need not be thread-safe.
    thread_count = (
        context.resources.thread_count
        if readers[0].is_colour and not context.settings.effects
        else 1
    )
    shows_target = False
    for chunk in split_chunks(len(plan.sun_directions), plan.channels[0].camera):
        coverages = read_chunk("coverage", chunk).clip(0, 1)
        cleans = [read_chunk(channel.clean_name, chunk) for channel in plan.channels]
        shows_target |= bool(
            coverages.sum() >= MIN_VISIBLE_AREA_PX if is_still else cleans[0].any()
        )
        # Frame by frame, so that the channels share each frame's background.
        jobs = [
            (reader, frame, clean[n], coverages[n])
            for n, frame in enumerate(chunk)
            for reader, clean in zip(readers, cleans, strict=True)
        ]
        # The whole chunk is exposed first, since automatic exposure meters the earlier frames.
        exposed = list(map_frames(lambda job: job[0].expose_frame(*job[1:]), jobs, thread_count))
        frames = list(map_frames(lambda read_out: read_out(), exposed, thread_count))
        yield Output(
            {
                reader.channel.name: Field(
                    images[0]
                    if is_still
                    else np.array(images)[..., slice(3) if reader.is_colour else 0],
                    compress=is_still,
                    **reader.attrs,
                )
                for index, reader in enumerate(readers)
                for images in [frames[index :: len(readers)]]
            }
        )
    yield plan.extra
    saturated_fraction = round(float(readers[0].saturated_fractions.mean()), 4)
    yield Output({}, {"shows_target": shows_target, "saturated_fraction": saturated_fraction})
    if not readers[0].is_colour:
        yield _summarise_noise(readers)


def check_images(context: StageContext) -> Output:
    """A final stage that rejects a dataset of only empty or only saturated images.

    The stage's settings are the advice for each of the two cases.
    """
    empty_advice, saturated_advice = context.settings
    items = [context.inputs.get_child(item_id).attrs for item_id in context.inputs]
    if not any(item["shows_target"] for item in items):
        raise InputError(f"no image shows the spacecraft. {empty_advice}")
    if (fraction := min(item["saturated_fraction"] for item in items)) > MAX_SATURATED_FRACTION:
        raise InputError(
            f"at least {fraction:.0%} of every item's pixels are saturated. {saturated_advice}"
        )
    return Output({})


class _ChannelReader:
    """Senses a channel's frames, and keeps the noise-free form of a few."""

    def __init__(self, context: StageContext, plan: SensingPlan, channel: SensorChannel) -> None:
        effects = context.settings.effects
        self.channel = channel
        self.attrs = {
            **channel.attrs,
            **({"effects": json.dumps([e.name for e in effects])} if effects else {}),
        }
        self.samples: dict[int, tuple[Floats, Array, Floats]] = {}
        self.saturated_fractions = np.zeros(len(plan.sun_directions))
        self.differs_from_clean = "electrons_per_count" in channel.attrs
        self.is_colour = channel.sensor.develop_image is not None
        self._plan = plan
        self._sensor = replace(channel.sensor, effects=(*channel.sensor.effects, *effects))
        self._create_rng = partial(context.create_rng, channel.name)
        frames = np.linspace(0, len(plan.sun_directions) - 1, NOISE_FREE_FRAME_COUNT).astype(int)
        self._sampled_frames = () if self.is_colour else frames.tolist()

    def expose_frame(self, frame: int, clean: Floats, coverage: Floats) -> Callable[[], Array]:
        """Apply the optics, and return the function that reads the frame out."""
        plan = self._plan
        camera = self.channel.camera
        coverage = np.asarray(cv2.resize(coverage, camera.size_px, interpolation=cv2.INTER_AREA))
        time_s = 0.0 if plan.time_s is None else float(plan.time_s[frame])
        bands = self.channel.bands[frame]
        exposure = Exposure(
            camera, bands, frame, time_s, plan.duration_s, plan.sun_directions[frame], coverage
        )
        create_rng = partial(self._create_rng, frame)
        clean = np.atleast_3d(clean)
        radiance = self._sensor.apply_optics(clean, exposure, create_rng)
        self.differs_from_clean |= radiance is not clean
        return partial(self._read_out, radiance, exposure)

    def _read_out(self, radiance: Floats, exposure: Exposure) -> Array:
        frame = exposure.frame_index
        image = self._sensor.read_out(radiance, exposure, partial(self._create_rng, frame))
        self.saturated_fractions[frame] = (
            np.count_nonzero(image >= self.channel.saturation) / image.size
        )
        if frame in self._sampled_frames:
            self.samples[frame] = (
                self._sensor.compute_counts(radiance, exposure, None),
                image,
                exposure.coverage,
            )
        return image


def _summarise_noise(readers: list[_ChannelReader]) -> Output:
    fields = {}
    attrs: dict[str, Scalar] = {}
    for reader in readers:
        name = reader.channel.name
        samples = reader.samples.values()
        ratios_db = [compute_snr_db(mean, image) for mean, image, _ in samples]
        attrs[f"{name}_snr_db"] = round(float(np.median(ratios_db)), 2)
        # On the target, the signal is its mean square, since a uniform target has no variance.
        means, images, coverages = (
            np.array(values, float).ravel() for values in zip(*samples, strict=True)
        )
        signal = coverages @ (means - reader.attrs["offset"]) ** 2
        noise = coverages @ (images - means) ** 2
        attrs[f"{name}_target_snr_db"] = round(
            float(10 * np.log10(max(signal, 1e-30) / max(noise, 1e-30))), 2
        )
        if any(other.differs_from_clean for other in readers):
            means = np.array([mean[..., 0] for mean, _, _ in samples])
            fields[f"noise_free/{name}"] = Field(means, "counts", compress=True)
            fields["noise_free/frames"] = Field(list(reader.samples))
    return Output(fields, attrs)
