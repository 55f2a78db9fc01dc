"""Installs orbitsynth outside the checkout, and runs each generator and `validate` there.

The new environment holds the declared run-time dependencies and nothing else. They are linked
from the environment that runs this script, because unpacking PyTorch takes minutes.
"""

import argparse
import json
import os
import subprocess
import sys
import tomllib
import venv
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

CHECKOUT = Path(__file__).resolve().parents[1]
# The fewest items on which each kind's bundled weights give a score.
GENERATORS = {
    "gen-sequences": ["--count=2", "--quality=draft", "--set=geometry.range_km=[800,1000]"],
    "gen-components": ["--count=3", "--quality=draft"],
    "gen-lightcurves": ["--count=3"],
    "gen-survey": ["--count=1", "--frames=2"],
    "gen-debris": ["--count=200"],
}


def collect_dependencies(requirements, distributions, extras=()):
    """Add the installed closure of `requirements` to `distributions`, by name, and return that."""
    for requirement in map(Requirement, requirements):
        marker = requirement.marker
        if marker is None or any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            installed = metadata.distribution(requirement.name)
            if installed.name not in distributions or requirement.extras:
                distributions[installed.name] = installed
                collect_dependencies(installed.requires or (), distributions, requirement.extras)
    return distributions


def create_environment(directory):
    """Create an environment in `directory`, and return its interpreter and package directory."""
    venv.create(directory / "venv", symlinks=True)
    python = directory / "venv" / "bin" / "python"
    packages = Path(
        run_command(python, "-c", "import site; print(site.getsitepackages()[0])").strip()
    )
    (links := directory / "dependencies").mkdir()
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text("utf-8"))["project"]
    for installed in collect_dependencies(project["dependencies"], {}).values():
        for name in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (links / name).exists():
                (links / name).symlink_to(installed.locate_file(name))
    (packages / "dependencies.pth").write_text(f"{links}\n", "utf-8")
    python.with_name("uv").symlink_to(Path(sys.executable).with_name("uv"))
    return python, packages


def run_command(*command, **options):
    """Run `command` without PYTHONPATH, and return its standard output."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.check_output(command, text=True, env=environment, **options)


def check_generator(python, directory, generator):
    """Generate a small dataset with the command `generator`, and validate it."""
    options = GENERATORS[generator]
    result = json.loads(run_command(python.with_name(generator), *options, "--json", cwd=directory))
    command = (python.with_name("orbitsynth"), "validate", result["path"], "--json")
    validation = json.loads(run_command(*command, cwd=directory))
    if not (validation["metrics"] and all(check["passed"] for check in validation["checks"])):
        sys.exit(f"{generator}: {validation['reason']}")
    print(f"{generator}: {validation['reason']}", file=sys.stderr)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="a new directory; its package path is printed")
    parser.add_argument("--source", help="what pip installs, in place of a wheel built here")
    arguments = parser.parse_args()
    directory = arguments.directory.absolute()
    pip = (sys.executable, "-m", "pip", "--quiet")
    python, packages = create_environment(directory)
    if not (source := arguments.source):
        run_command(*pip, "wheel", "--no-deps", "--wheel-dir", directory, CHECKOUT)
        [source] = directory.glob("orbitsynth-*.whl")
    run_command(*pip, "--python", python, "install", source)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(partial(check_generator, python, directory), GENERATORS))
    print(packages)


if __name__ == "__main__":
    main()
