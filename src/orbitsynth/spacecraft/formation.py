"""Several spacecraft in one scene."""

from collections.abc import Sequence
from dataclasses import replace

from scipy.spatial.transform import RigidTransform

from orbitsynth.errors import InputError
from orbitsynth.spacecraft.geometry import Spacecraft


def combine_spacecraft(
    spacecraft: Sequence[Spacecraft], poses: Sequence[RigidTransform], name: str = "formation"
) -> Spacecraft:
    """Return several spacecraft as one mesh, in which they shadow, light and occlude each other.

    Args:
        spacecraft: The members. The names of member n's instances and keypoints start with "n/".
        poses: For each member, the transform from its body frame to the formation's, in metres.
        name: The name of the result.
    Raises:
        InputError: The counts differ or are zero, or a member has no known size.
    """
    if not len(spacecraft) == len(poses) > 0:
        raise InputError(f"{len(spacecraft)} spacecraft need one pose each, got {len(poses)} poses")
    if unscaled := [member.name for member in spacecraft if member.length_unit != "m"]:
        raise InputError(f"{', '.join(unscaled)} has no known size. Load it with size_m")
    parts = [
        replace(
            part,
            instance=f"{number}/{part.instance}",
            vertices_m=pose.apply(part.vertices_m),
            keypoints_m={f"{number}/{key}": pose.apply(p) for key, p in part.keypoints_m.items()},
        )
        for number, (member, pose) in enumerate(zip(spacecraft, poses, strict=True), start=1)
        for part in member.parts
    ]
    custom_classes = dict.fromkeys(each for member in spacecraft for each in member.custom_classes)
    return Spacecraft(name, tuple(parts), custom_classes=tuple(custom_classes))
