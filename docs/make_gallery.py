"""Writes gallery.md and its images of each effect off and on, generated through the public interface."""

import json
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import orbitsynth

DOCS = Path(__file__).parent
COLUMN_COUNT = 4
STILL = {
    "script": {
        "epoch": "2025-03-20T12:00:00",
        "duration_s": 2 / 15,
        "attitude": [-0.3, -0.75, 0.25, 0.5],
    },
    "script.observer.offset_km": [100, -110, 0],
    "sky.earth": "never",
    "detector.physical": True,
}
UNRESOLVED = STILL | {
    "quality": "draft",
    "sensor": {"fov_deg": 3, "frames_per_s": 1},
    "script.duration_s": 30,
}
GROUND = {
    "preset": "ground",
    "optics.tracking_error_urad_s": 0,
    "script.duration_s": 4,
    "sensor.frames_per_s": 0.5,
}
EARTH = {"sky.earth": "where-seen"}


def create_image_plot(channel="pan"):
    def draw_panel(figure, off, on):
        images = [getattr(sequence, channel).radiance(0) for sequence in (off, on)]
        white = np.percentile(images, 99.9)
        figure.subplots().imshow(
            np.arcsinh(12 * np.hstack(images) / white), "gray", vmin=0, vmax=3.2
        )
        figure.axes[0].axvline(len(images[0]) - 0.5, color="white", lw=1)
        figure.axes[0].axis("off")

    return draw_panel


def create_curve_plot(label, values, x_label="time, s", get_x_values=lambda s: s.time_s):
    def draw_panel(figure, off, on):
        axes = figure.subplots()
        for sequence, style in ((off, {"color": "0.6", "ls": "--"}), (on, {"color": "#0072b2"})):
            axes.plot(get_x_values(sequence), values(sequence, off), **style)
        axes.set_xlabel(x_label, fontsize=8, labelpad=0)
        axes.set_ylabel(label, fontsize=8)
        axes.tick_params(labelsize=7)

    return draw_panel


@dataclass(frozen=True)
class Effect:
    name: str
    on: dict
    off: dict = field(default_factory=dict)
    """The settings of both halves, in addition to `scene`."""
    draw: Callable = field(default_factory=create_image_plot)
    scene: dict = field(default_factory=lambda: STILL)


def build_events(*actions):
    return {"script.events": list(actions)}


RATES = create_curve_plot("body rates, °/s", lambda s, _: s.truth.spin_deg_s)
DISPLACEMENT = create_curve_plot(
    "target moved, m",
    lambda s, off: (
        1e3 * np.linalg.norm((s.truth.target_state - off.truth.target_state)[:, :3], axis=1)
    ),
)
LIGHT_CURVE = create_curve_plot("magnitude", lambda s, _: s.photometry.magnitude)
APPROACH_SPEED = create_curve_plot(
    "approach, m/s", lambda s, _: 1e3 * s.truth.approach_velocity_km_s
)
SPECTRUM = create_curve_plot(
    "pW/m²/nm",
    lambda s, _: 1e12 * s.light_curve.spectrum,
    "nm",
    lambda s: s.light_curve.spectrum_nm,
)
BURN = {"time_s": 12, "burn_m_s": [0, 20, 0]}
SLEW = {"time_s": 5, "slew_deg": [0, 60, 0], "duration_s": 18}
LONG = {"script.duration_s": 300, "sensor.frames_per_s": 0.1}
SHEETS = {
    "Sensor": [
        Effect("physical detector", {"detector.physical": True}, {"detector.physical": False}),
        Effect("exposure", {"exposure_ms": 0.02}),
        Effect("passband", {"sensor.passband_nm": 0.2}, draw=create_image_plot("spectral")),
        Effect("diffraction", {"optics.diffraction": True}),
        Effect("defocus", {"optics.defocus_waves": 0.6}),
        Effect("jitter", {"optics.jitter_urad": 1}),
        Effect("dark current", {"detector.dark_e_s": 3e5}),
        Effect("fixed pattern", {"detector.gain_spread": 0.15}, EARTH),
        Effect("hot pixels", {"detector.hot_pixel_share": 0.02}),
        Effect("cosmic rays", {"detector.cosmic_rays_cm2_s": 1e5, "detector.readout_ms": 200}),
        Effect("full well", {"detector.full_well_e": 1200}),
        Effect("quantisation", {"detector.gain_e_per_count": 3000}),
    ],
    "Scene": [
        Effect(
            "spin blur",
            {"spin_blur": True},
            {"script.spin_deg_s": [0, 0, 700], "exposure_ms": 20, "optics.throughput": 0.06},
        ),
        Effect("tracking error", {"optics.tracking_error_urad_s": 2500}),
        Effect("the Earth", EARTH),
        Effect("your images", {"backgrounds": "blue_marble.jpg"}),
        Effect("stray light", {"optics.stray_light_per_sr": 0.05}),
        Effect("ageing", {"age_years": [15, 15]}, {"sensor.bands": 30}, SPECTRUM, UNRESOLVED),
        Effect(
            "stars",
            {"sky.stars": True},
            {
                "sky.stars": False,
                "script.craft": "beidou-2-m5",
                "exposure_ms": 2000,
                "sensor.fov_deg": 1.5,
                "sensor.margin_px": 70,
            },
            scene=GROUND,
        ),
        Effect(
            "seeing", {"atmosphere.seeing_arcsec": 4}, {"atmosphere.seeing_arcsec": 0}, scene=GROUND
        ),
        Effect(
            "extinction",
            {"atmosphere.extinction_mag": 0.4},
            {"atmosphere.extinction_mag": 0, "script.craft": "lcs-1", "exposure_ms": 500} | LONG,
            LIGHT_CURVE,
            GROUND,
        ),
        Effect(
            "penumbra",
            {"script.target.elements": {"semi_major_axis_km": 7000, "true_anomaly_deg": 113.2}},
            {"script.target.elements": {"semi_major_axis_km": 7000, "true_anomaly_deg": 111}},
            create_curve_plot("sunlit fraction", lambda s, _: s.truth.sunlit_share),
            UNRESOLVED,
        ),
    ],
    "Motion": [
        Effect(
            "tumbling",
            {"motion.tumble": True},
            {"script.spin_deg_s": [5, 8, 20]},
            RATES,
            UNRESOLVED,
        ),
        Effect(
            "slew ramps",
            {"motion.slew_ramp_s": 5},
            build_events(SLEW) | {"motion.slew_ramp_s": 0},
            RATES,
            UNRESOLVED,
        ),
        Effect(
            "wings on the Sun",
            {"motion.wing_rate_deg_s": 0.5},
            {"script.attitude": [-0.1, -0.2, 0.25, 0.9]},
        ),
        Effect(
            "finite burn",
            build_events(BURN | {"duration_s": 10}),
            build_events(BURN),
            APPROACH_SPEED,
            UNRESOLVED,
        ),
        Effect(
            "slew before a burn",
            build_events(BURN | {"slew_s": 8}),
            build_events(BURN),
            RATES,
            UNRESOLVED,
        ),
        Effect("J2", {"motion.j2": True}, LONG, DISPLACEMENT, UNRESOLVED),
        Effect(
            "drag",
            {"motion.drag_m2_kg": 0.02},
            LONG | {"motion.j2": True, "script.target.elements": {"semi_major_axis_km": 6650}},
            DISPLACEMENT,
            UNRESOLVED,
        ),
    ],
}


def generate_sequence(directory, settings):
    settings = dict(settings)
    if "backgrounds" in settings:
        settings["backgrounds"] = files("orbitsynth.scenes") / "data" / settings["backgrounds"]
    preset = settings.pop("preset", None)
    return orbitsynth.gen_sequences(
        directory, preset=preset, set=settings, workers=1, progress=False
    ).open()[0]


def draw_sheet(directory, effects, path):
    row_count = -(-len(effects) // COLUMN_COUNT)
    figure = Figure(figsize=(3.1 * COLUMN_COUNT, 1.85 * row_count), layout="constrained")
    for effect, panel in zip(
        effects, figure.subfigures(row_count, COLUMN_COUNT).flat, strict=False
    ):
        off = effect.scene | effect.off
        effect.draw(
            panel, generate_sequence(directory, off), generate_sequence(directory, off | effect.on)
        )
        panel.suptitle(effect.name, fontsize=10)
    figure.savefig(path, dpi=90, pil_kwargs={"quality": 80})


def draw_components(directory, path):
    options = {
        "count": 2,
        "workers": 1,
        "progress": False,
        "set": {"camera": {"width": 320, "height": 240}},
    }
    datasets = [
        orbitsynth.gen_components(directory, preset=preset, **options).open()
        for preset in (None, "realistic")
    ]
    figure = Figure(figsize=(12.8, 2.4))
    figure.figimage(np.hstack([dataset[n].image for n in range(2) for dataset in datasets]))
    figure.savefig(path, dpi=100, pil_kwargs={"quality": 85})


def main():
    warnings.simplefilter("ignore")
    page = [
        "# Gallery\n",
        "Each [realistic effect](realism.md), off (left, or dashed) and on (right, or solid).",
        "Most are exaggerated, and the two halves share one tone curve.",
        "`python docs/make_gallery.py` writes this page.\n",
    ]
    with tempfile.TemporaryDirectory() as directory:
        for title, effects in SHEETS.items():
            draw_sheet(
                Path(directory, "sequences"),
                effects,
                DOCS / (name := f"images/gallery-{title.lower()}.jpg"),
            )
            page += [
                f"## {title}\n",
                f"![{title} effects]({name})\n",
                "| effect | on |",
                "|---|---|",
            ]
            for effect in effects:
                changes = (
                    f"`{key}: {json.dumps(value)}`".replace('"', "")
                    for key, value in effect.on.items()
                )
                page.append(f"| {effect.name} | {', '.join(changes)} |")
            page.append("")
        draw_components(Path(directory, "components"), DOCS / "images/gallery-components.jpg")
    page += ["## Components\n", "Two images, each by default and then with `--preset realistic`.\n"]
    page += ["![Component images](images/gallery-components.jpg)\n"]
    (DOCS / "gallery.md").write_text("\n".join(page), "utf-8")


if __name__ == "__main__":
    main()
