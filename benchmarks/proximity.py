"""Measures gen-proximity's labelled frames per second, and its peak memory against the frame count.

python benchmarks/proximity.py [--memory] [OPTION OF gen-proximity ...]
"""

import contextlib
import subprocess
import sys
import tempfile
import time

import psutil

# Frames of each of the four default trajectories, by image size.
FRAME_COUNTS = {(640, 480): 100, (1920, 1200): 20}


def run_generator(*options: str) -> tuple[float, float]:
    """Return the wall time in seconds of the whole command, and its processes' peak memory in MB."""
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "orbitsynth", "gen-proximity", "--renderer=native"]
        start_s = time.perf_counter()
        process = psutil.Popen(
            [*command, f"--out={directory}", *options],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        peak_bytes = 0
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in family))
            time.sleep(0.2)
        if process.returncode:
            sys.exit(f"gen-proximity {' '.join(options)} failed")
        return time.perf_counter() - start_s, peak_bytes / 1e6


if __name__ == "__main__":
    extra_options = [option for option in sys.argv[1:] if option != "--memory"]
    run_generator("--count=1", "--frames=2")  # Compiles the kernels.
    if "--memory" in sys.argv:
        for frame_count in (60, 360):
            options = ("--count=1", "--scenario=fly-around", f"--frames={frame_count}")
            print(f"{frame_count} frames: {run_generator(*options, *extra_options)[1]:.0f} MB")
    else:
        for (width, height), frame_count in FRAME_COUNTS.items():
            size = (f"--set=camera.width={width}", f"--set=camera.height={height}")
            elapsed_s, _ = run_generator(f"--frames={frame_count}", *size, *extra_options)
            print(f"{width}×{height}: {4 * frame_count / elapsed_s:.2f} frames per second")
