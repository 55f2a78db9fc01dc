"""Measures the time and memory of a command, including all of its descendant processes."""

import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Cost:
    seconds: float
    processor_s: float
    peak_mb: int
    status: int


def measure(arguments, **options):
    """Run the command `arguments` with the `Popen` `options`, and return its `Cost`.

    The processes are sampled, which also counts workers that their parent never waits for.
    """
    initial_children_s = sum(psutil.Process().cpu_times()[2:4])
    start_s = time.perf_counter()
    process = psutil.Popen([*map(str, arguments)], stdout=subprocess.DEVNULL, **options)
    cpu_s_by_pid = {}
    peak_bytes = 0
    while process.poll() is None:
        with suppress(psutil.Error):
            processes = [process, *process.children(recursive=True)]
            cpu_s_by_pid |= {each.pid: sum(each.cpu_times()[:2]) for each in processes}
            peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in processes))
        with suppress(psutil.TimeoutExpired):
            process.wait(min(0.2, 0.01 + (time.perf_counter() - start_s) / 20))
    duration_s = time.perf_counter() - start_s
    children_s = sum(psutil.Process().cpu_times()[2:4]) - initial_children_s
    processor_s = max(sum(cpu_s_by_pid.values()), children_s)
    return Cost(duration_s, processor_s, peak_bytes // 10**6, process.returncode)
