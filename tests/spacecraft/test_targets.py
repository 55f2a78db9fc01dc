import numpy as np
import pytest
from numpy.testing import assert_allclose

from orbitsynth.spacecraft.targets import TARGETS

COMMON_MATERIALS = {"gold-mylar", "solar-cell", "aluminium", "carbon-fibre"}


@pytest.mark.parametrize(
    ("name", "span_m", "bus_m", "extra_material"),
    [
        ("gaofen-6", 8.0, (1.7, 1.8, 2.0), "lens"),
        ("beidou-2-m5", 17.5, (2.2, 1.7, 2.3), "white-paint"),
        ("beidou-2-g2", 17.5, (2.2, 1.7, 2.3), "white-paint"),
    ],
)
def test_targets_have_the_papers_dimensions_and_materials(name, span_m, bus_m, extra_material):
    spacecraft = TARGETS[name]()
    assert np.ptp(spacecraft.vertices_m[:, 1]) == pytest.approx(span_m)
    assert_allclose(np.ptp(list(spacecraft.parts[0].keypoints_m.values()), axis=0), bus_m)
    assert {part.material.name for part in spacecraft.parts} == COMMON_MATERIALS | {extra_material}
    cells = [p.vertices_m[p.faces] for p in spacecraft.parts if p.material.name == "solar-cell"]
    assert len(cells) == 2
    for corners in cells:
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        assert_allclose(normals[:, 2], -np.linalg.norm(normals, axis=1))
