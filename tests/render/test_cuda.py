import numpy as np
import pytest
import tiny
from scene_builders import build_scene, render_scene

from orbitsynth.render.backend import AdaptiveSampling, build_scene_batch
from orbitsynth.render.native.backend import NativeBackend
from orbitsynth.render.native.geometry import build_geometry
from orbitsynth.render.native.integrator import build_view
from orbitsynth.scenes.camera import Camera
from orbitsynth.scenes.scene import Light
from orbitsynth.spacecraft.fleet.families import build_fleet_spacecraft

cuda = pytest.importorskip("numba_cuda_mlir.cuda")


def build_fleet_scene(number):
    spacecraft = build_fleet_spacecraft(0, number)
    lights = (Light(np.array([0.6, 0, -0.8])), Light(np.array([0, 1.0, 0]), diameter_deg=120))
    translation_m = (0, 0, 3 * spacecraft.radius_m)
    return build_scene(spacecraft, Camera.from_fov(96, 72, 40), None, translation_m, lights)


def test_the_kernel_compiles_to_single_precision_ptx():
    from numba_cuda_mlir.numba_cuda.typing.typeof import typeof

    from orbitsynth.render.native.cuda import define_kernel

    batch = build_scene_batch([build_fleet_scene(0)], [0])
    scene = (*build_geometry(batch.mesh, batch.frames[0]), build_view(batch.mesh, batch.frames[0]))
    arguments = (*map(tuple, scene), np.zeros((1, 4), np.int64), np.zeros((1, 5), np.float32))
    signature = tuple(map(typeof, arguments))
    ptx, _ = cuda.compile_ptx(define_kernel().py_func, signature, cc=(8, 0))
    assert ".entry" in ptx and "sqrt" in ptx
    assert ptx.count(".f64") < 0.01 * ptx.count(".f32")


@pytest.mark.skipif(cuda.is_available(), reason="there is a GPU")
@pytest.mark.parametrize("renderer", ["native", "cycles"])
def test_without_a_gpu_the_device_option_is_an_error(renderer, tmp_path, capsys):
    arguments = [
        "--device=gpu",
        f"--renderer={renderer}",
        "--count=2",
        f"--out={tmp_path / 'data'}",
    ]
    assert tiny.get_exit_status("gen-components", *arguments) == 2
    assert "--device cpu" in capsys.readouterr().err and not (tmp_path / "data").exists()


@pytest.mark.skipif(not cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("sampling", [16, AdaptiveSampling(1)])
@pytest.mark.parametrize("number", range(4))
def test_cuda_gives_the_image_of_the_cpu(number, sampling):
    scene = build_fleet_scene(number)
    expected = render_scene(NativeBackend(), scene, sampling).radiance
    actual, repeated = (
        render_scene(NativeBackend(gpu_index=0), scene, sampling).radiance for _ in range(2)
    )
    assert np.array_equal(actual, repeated)
    assert actual.sum() == pytest.approx(expected.sum(), rel=0.005)
    if sampling == 16:  # The same paths, apart from those that rounding diverts.
        assert np.mean(np.isclose(actual, expected, rtol=1e-2, atol=1e-5)[expected > 0]) > 0.9
