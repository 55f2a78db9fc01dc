"""Fingerprints of the source code and the library versions that determine a stage's output."""

import ast
import hashlib
import re
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.util import find_spec, resolve_name
from pathlib import Path

from orbitsynth.store.content import hash_json

PACKAGE = "orbitsynth"
MODULE_NAME = re.compile(rf"{PACKAGE}(\.\w+)+")
# The import name and the distribution of each library whose release can change a number.
NUMERIC_LIBRARIES = {
    "astropy": "astropy",
    "astropy_iers_data": "astropy-iers-data",
    "cascadio": "cascadio",
    "cv2": "opencv-python-headless",
    "DracoPy": "DracoPy",
    "erfa": "pyerfa",
    "numba": "numba",
    "numpy": "numpy",
    "PIL": "pillow",
    "scipy": "scipy",
    "sgp4": "sgp4",
    "sklearn": "scikit-learn",
    "torch": "torch",
    "trimesh": "trimesh",
}
# Stages import these for their types. They pass data on without altering it.
INFRASTRUCTURE_MODULES = (
    "orbitsynth.runner",
    "orbitsynth.store",
    "orbitsynth.settings",
    "orbitsynth.errors",
    "orbitsynth.pipeline.reading",
)


def compute_fingerprint(module_name: str) -> str:
    """Hash the source of the module `module_name` and of all that it imports, without docstrings.

    Its own package, orbitsynth and uninstalled modules count by source, and libraries by version.
    """
    source_packages = (PACKAGE, module_name.partition(".")[0])
    digests: dict[str, str] = {}
    queue = [module_name]
    visited = {""}
    while queue:
        name = queue.pop()
        package = name.partition(".")[0]
        if name in visited or name.startswith(INFRASTRUCTURE_MODULES):
            continue
        visited.add(name)
        if package in NUMERIC_LIBRARIES:
            digests[package] = get_installed_version(NUMERIC_LIBRARIES[package])
        elif package not in sys.stdlib_module_names and (path := _find_source(name)):
            if package in source_packages or not {"site-packages", "dist-packages"} & {*path.parts}:
                digests[name], imported_names = _parse_module(name, path, path.read_bytes())
                queue += [name.rpartition(".")[0], *imported_names]
            else:
                digests[package] = _get_package_version(package)
    return hash_json(digests)


def get_software_versions() -> dict[str, str]:
    """Return the versions of orbitsynth and of the installed libraries that can change its output."""
    names = (PACKAGE, "h5py", *NUMERIC_LIBRARIES.values())
    return {name: version for name in names if (version := get_installed_version(name))}


@cache
def get_installed_version(distribution: str) -> str:
    """Return the version of `distribution`, or an empty string if it is not installed."""
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(distribution)
    return ""


@cache
def _get_package_version(package: str) -> str:
    return get_installed_version(package) or " ".join(
        map(get_installed_version, sorted(metadata.packages_distributions().get(package, ())))
    )


def _find_source(module_name: str) -> Path | None:
    """Locate a module's file without importing the module or its parents."""
    if file := getattr(sys.modules.get(module_name), "__file__", None):
        return Path(file) if Path(file).is_file() else None
    package, *parts = module_name.split(".")
    candidates: list[Path] = []
    with suppress(ValueError):  # A module that was created at run time has no spec.
        if (spec := find_spec(package)) and not parts:
            candidates = [Path(spec.origin or "")]
        for location in (spec and parts and spec.submodule_search_locations) or ():
            stem = Path(location, *parts)
            candidates += [stem / "__init__.py", stem.with_suffix(".py")]
    return next(filter(Path.is_file, candidates), None)


@cache
def _parse_module(name: str, path: Path, source: bytes) -> tuple[str, list[str]]:
    """Return the hash of a module's syntax tree, and the names of the modules that it may import."""
    if path.suffix != ".py":
        return hashlib.sha256(source).hexdigest(), []
    tree = ast.parse(source, path)
    package = name if path.stem == "__init__" else name.rpartition(".")[0]
    names = []
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = filter(_is_executable, body)
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # A relative import outside of a package.
                base = resolve_name("." * node.level + (node.module or ""), package)
                names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Constant) and MODULE_NAME.fullmatch(str(node.value)):
            names.append(str(node.value))  # It is run in a subprocess, as Blender's worker is.
    if (path.parent / "__main__.py").exists() and name.startswith(f"{PACKAGE}."):
        # A package that runs as a program imports its modules under another name.
        names += [
            f"{package}.{file.stem}" for file in path.parent.glob("[!.]*.py") if "." in package
        ]
    if name.partition(".")[0] == PACKAGE:
        names = [each for each in names if each.partition(".")[0] in (PACKAGE, *NUMERIC_LIBRARIES)]
    return hashlib.sha256(ast.dump(tree).encode()).hexdigest(), names


def _is_executable(statement: ast.stmt) -> bool:
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return not (is_docstring or isinstance(statement, ast.Pass))
