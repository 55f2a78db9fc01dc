"""The settings of random close-range trajectories, and of the observer's navigation sensors."""

from typing import Literal

from pydantic import Field

from orbitsynth.distributions import Distribution, define_distribution
from orbitsynth.settings import Epoch, Settings

ApproachName = Literal["v-bar", "r-bar", "fly-around", "inspection"]


class TargetOrbit(Settings):
    altitude_km: Distribution = define_distribution((400, 800), ge=200, le=40_000)
    """The altitude of the target's circular orbit."""
    inclination_deg: Distribution = define_distribution((0, 100), ge=0, le=180)
    """Its inclination. The node and the position on the orbit are uniform."""
    epoch: Epoch | None = None
    """The UTC time of the first frame; by default a random time in 2025."""
    min_sunlit_fraction: float = Field(0.8, ge=0, le=1)
    """The orbit is sampled again until the Sun lights so much of the trajectory. 0 is unbiased."""


class TargetMotion(Settings):
    mode: Literal["random", "stabilised", "spin", "tumble"] = "random"
    """Fixed in the orbital frame, a spin about a body axis, or a torque-free tumble."""
    spin_deg_s: Distribution = define_distribution((0.1, 0.5), gt=0, le=30)
    """The initial rate of a spin or a tumble."""


class Approach(Settings):
    duration_s: Distribution = define_distribution((600, 900), ge=10, le=86_000)
    """The length of a trajectory."""
    start_range_m: Distribution | None = define_distribution(None, gt=0, le=20_000)
    """The first range of an approach; by default 200 to 300 m, or 100 radii of a small target."""
    contact_m: float = Field(0.03, gt=0, le=1000)
    """The last gap between the camera and the target, in addition to 2% of the target's radius."""
    standoff_radii: Distribution = define_distribution((2.5, 3.5), ge=1.3, le=1000)
    """The closest range of a fly-around or an inspection, in radii of the target."""
    natural_fly_around: bool = False
    """A fly-around coasts on its 2:1 ellipse for one orbital period, in place of `duration_s`."""
    burn_count: int = Field(30, ge=8, le=1000)
    """The number of equally spaced guidance burns."""
    navigation_sigma: float = Field(0.005, ge=0, le=0.05)
    """The 1σ position error that guidance acts on, as a fraction of the distance to the surface."""
    thrust_sigma: float = Field(0.01, ge=0, le=0.05)
    """The 1σ error of a burn on each axis, as a fraction of its size."""
    pointing_sigma_deg: float = Field(1.0, ge=0, le=30)
    """The 1σ error of the camera's attitude on each axis. It changes smoothly over minutes."""


class NavigationSensors(Settings):
    gyro_noise_deg_sqrt_h: float = Field(0.05, ge=0, le=100)
    """The gyro's angle random walk. A sample averages 0.1 s, or the frame period if shorter."""
    gyro_bias_deg_h: float = Field(1.0, ge=0, le=1e4)
    """The 1σ bias on each axis, which is constant in a sequence."""
    star_tracker_arcsec: float = Field(10.0, ge=0, le=36_000)
    """The 1σ attitude error about each axis."""
    range_sigma_m: float = Field(0.02, ge=0, le=100)
    """The 1σ error of the range to the model's origin, at zero range."""
    range_sigma_fraction: float = Field(0.002, ge=0, le=0.2)
    """The part of that error that is proportional to the range."""
