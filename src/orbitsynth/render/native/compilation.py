"""Marks the per-ray functions, which are written once and compiled for the CPU and for CUDA.

They allocate nothing, and use only arrays, tuples and float32 constants: a Python float would
promote their arithmetic to float64.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.extending import register_jitable

from orbitsynth.spacecraft.materials import METAL_SPECULAR_FRACTION

# Without reference counting, passing an array costs no atomic operation.
CPU_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"contract", "nsz"},
}

RAY_FUNCTIONS: list[Callable[..., Any]] = []


def ray_function[Function: Callable[..., Any]](function: Function) -> Function:
    """Make `function` callable from kernels, into which it is inlined."""
    RAY_FUNCTIONS.append(function)
    return register_jitable(forceinline=True, **CPU_OPTIONS)(function)


def hash_sources() -> str:
    """Return a hash of this package, for the key of Numba's cache, which watches one file only."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    return hashlib.sha256(repr([sources, METAL_SPECULAR_FRACTION]).encode()).hexdigest()
