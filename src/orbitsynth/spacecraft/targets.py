"""The three targets of KG-FGNN (section 4.1.3), at its dimensions and in its six materials."""

from collections.abc import Callable
from functools import partial

import numpy as np

from orbitsynth.spacecraft.antennas import (
    build_capped_mast,
    build_dish,
    build_helix_array,
    build_horn,
    build_patch_array,
    whip,
)
from orbitsynth.spacecraft.assembly import Assembly, assemble
from orbitsynth.spacecraft.fittings import (
    box_bus,
    build_adapter_ring,
    build_equipment_box,
    build_radiator,
    build_thruster,
)
from orbitsynth.spacecraft.geometry import Spacecraft
from orbitsynth.spacecraft.materials import ALUMINIUM, CARBON_FIBRE, GOLD_MYLAR, WHITE_PAINT
from orbitsynth.spacecraft.optical_payloads import (
    build_camera_box,
    build_star_tracker,
    build_telescope,
)
from orbitsynth.spacecraft.panels import wing

_FACET_M = 0.2
_FORWARD = (1, 0, 0)
_AFT = (-1, 0, 0)
_NADIR = (0, 0, 1)
_ZENITH = (0, 0, -1)


def _build_platform(
    size_m: tuple[float, float, float],
    span_m: float,
    wing_width_m: float,
    yoke_m: float,
    rng: np.random.Generator,
) -> list[Assembly]:
    """Return the bus, with a wing and two radiators on each side, and its engines at the zenith."""
    x, y, z = (length / 2 for length in size_m)
    solar_wing = wing(wing_width_m, span_m / 2 - y - yoke_m, yoke_m)
    radiator = build_radiator(1.6 * x, 0.6 * z, (6, 3), ALUMINIUM, CARBON_FIBRE)
    assemblies = [
        box_bus(size_m, GOLD_MYLAR, _FACET_M, rng),
        build_adapter_ring(1.25 * min(x, y), 0.16).mounted((0, 0, -z), _ZENITH),
    ]
    for side in (-1, 1):
        outward = (0, side, 0)
        assemblies.append(solar_wing.mounted((0, side * y, 0), outward, _ZENITH))
        for end in (-1, 1):
            assemblies += [
                radiator.mounted((0, side * y, 0.52 * end * z), outward, _NADIR),
                build_thruster(0.11, side_count=10).mounted(
                    (0.82 * end * x, 0.8 * side * y, -z), _ZENITH
                ),
            ]
    return assemblies


def build_gaofen_6() -> Spacecraft:
    """Return GAOFEN-6, an Earth-observation satellite."""
    rng = np.random.default_rng(6)
    size_m = (1.7, 1.8, 2.0)
    x, _, z = (length / 2 for length in size_m)
    imager = build_telescope(0.78, 0.8, GOLD_MYLAR, _FACET_M, rng, has_secondary=True)
    wide_field = build_camera_box((1.3, 0.52, 0.42), 3, GOLD_MYLAR, _FACET_M, rng)
    downlink = build_dish(0.55, 0.42, ALUMINIUM, CARBON_FIBRE, tilt_deg=60)
    tracker = build_star_tracker(0.2, ALUMINIUM)
    return assemble(
        "gaofen-6",
        [
            *_build_platform(size_m, span_m=8.0, wing_width_m=1.6, yoke_m=0.45, rng=rng),
            imager.mounted((0.36, -0.25, z)),
            wide_field.mounted((-0.48, 0, z), _NADIR, _FORWARD),
            build_telescope(0.3, 0.4, ALUMINIUM, None, rng).mounted((0.3, 0.5, z)),
            build_capped_mast(0.6, 0.016, ALUMINIUM, CARBON_FIBRE).mounted((0.72, 0.76, z)),
            downlink.mounted((x, 0.45, 0.6), _FORWARD, _NADIR),
            downlink.mounted((-x, -0.45, 0.6), _AFT, _NADIR),
            tracker.mounted((-x, 0.45, -0.45), (-1, 0.3, -0.45)),
            tracker.mounted((-x, -0.1, -0.45), (-1, -0.3, -0.45)),
            build_equipment_box((0.6, 0.45, 0.2), GOLD_MYLAR, _FACET_M, rng).mounted(
                (-x, 0.4, 0.35), _AFT
            ),
            build_radiator(0.9, 0.7, (1, 7), ALUMINIUM, CARBON_FIBRE).mounted(
                (x, -0.2, -0.4), _FORWARD
            ),
            whip(0.9, 0.012).mounted((0.7, 0, -z), (0.3, 0, -1)),
        ],
    )


def build_beidou_2(name: str, *, is_geostationary: bool) -> Spacecraft:
    """Return a BEIDOU-2 satellite. A geostationary one has a large reflector for messaging."""
    rng = np.random.default_rng(2)
    size_m = (2.2, 1.7, 2.3)
    x, _, z = (length / 2 for length in size_m)
    mast = build_capped_mast(0.85, 0.018, ALUMINIUM, CARBON_FIBRE)
    build_reflector = partial(build_dish, face=WHITE_PAINT, back=WHITE_PAINT)
    forward = (
        build_reflector(2.2, 1.25, tilt_deg=80)
        if is_geostationary
        else build_reflector(1.1, 0.6, tilt_deg=65)
    )
    return assemble(
        name,
        [
            *_build_platform(size_m, span_m=17.5, wing_width_m=2.2, yoke_m=1.8, rng=rng),
            build_thruster(0.42).mounted((0, 0, -z), _ZENITH),
            build_helix_array(1.3, ALUMINIUM, CARBON_FIBRE).mounted((0.35, 0, z)),
            build_reflector(0.66, 0.2).mounted((-0.7, 0.42, z)),
            build_patch_array(0.5, 0.42, (5, 4), CARBON_FIBRE, ALUMINIUM).mounted((-0.74, -0.2, z)),
            build_horn(0.22, 0.42, ALUMINIUM).mounted((-0.4, -0.66, z)),
            mast.mounted((0.95, 0.72, z)),
            mast.mounted((-0.85, 0, -z), _ZENITH),
            whip(1.1, 0.012).mounted((-0.96, -0.72, z)),
            forward.mounted((x, 0, 0.45), _FORWARD, _NADIR),
            build_reflector(0.9, 0.5, tilt_deg=55).mounted((-x, 0, 0.55), _AFT, _NADIR),
            build_star_tracker(0.2, ALUMINIUM).mounted((-x, 0.5, -0.65), (-1, 0, -0.4)),
            build_equipment_box((0.55, 0.6, 0.22), GOLD_MYLAR, _FACET_M, rng).mounted(
                (-x, -0.3, -0.5), _AFT
            ),
            build_equipment_box((0.45, 0.8, 0.16), GOLD_MYLAR, _FACET_M, rng).mounted(
                (x, 0, -0.6), _FORWARD
            ),
        ],
    )


TARGETS: dict[str, Callable[[], Spacecraft]] = {
    "gaofen-6": build_gaofen_6,
    "beidou-2-m5": partial(build_beidou_2, "beidou-2-m5", is_geostationary=False),
    "beidou-2-g2": partial(build_beidou_2, "beidou-2-g2", is_geostationary=True),
}
