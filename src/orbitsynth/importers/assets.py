"""Resolves the files that a model refers to, and records what could not be imported."""

from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from orbitsynth.importers.materials import DecodedImage, decode_image
from orbitsynth.parsing.paths import escape_invalid_utf8


class Assets:
    """The `resolved` and `missing` files of the file `model`, and its `omitted` features."""

    def __init__(self, model: Path) -> None:
        self.model = model
        self.directories = [model.parent]
        self.resolved: list[Path] = []
        self.missing: list[str] = []
        self.omitted: dict[str, list[str]] = {}
        self._images: dict[Path, DecodedImage | None] = {}

    @property
    def notes(self) -> list[str]:
        """A warning for each missing file, and for each kind of omission."""
        notes = [
            f"{self.model.name} refers to {name}, which is missing, so a plain colour replaces it. "
            "Put the file beside the model"
            for name in dict.fromkeys(self.missing)
        ]
        for description, all_names in self.omitted.items():
            names = list(dict.fromkeys(filter(None, all_names)))
            remainder = f" and {len(names) - 5} more" if len(names) > 5 else ""
            listing = f": {', '.join(names[:5])}{remainder}" if names else ""
            notes.append(f"{self.model.name}: {description}{listing}")
        return list(map(escape_invalid_utf8, notes))

    def record_omission(self, description: str, name: str = "") -> None:
        """Record that `description` applies to the object, material or extension `name`."""
        self.omitted.setdefault(description, []).append(name)

    def find_file(self, name: str) -> Path | None:
        """Return the file that `name` refers to, or None.

        If the path as written does not exist, its last component is looked up in any letter case,
        beside the model and in a textures directory.
        """
        paths = [PureWindowsPath(spelling.strip()) for spelling in (name, unquote(name))]
        for directory in self.directories:
            for path in paths:
                if (exact := directory / path.as_posix()).is_file():
                    return self._record_path(exact)
        nearby = {path.name.lower(): path for path in self._list_nearby_files()}
        for path in paths:
            if path.name.lower() in nearby:
                return self._record_path(nearby[path.name.lower()])
        self.missing.append(name.strip())
        return None

    def read_image(self, name: str) -> DecodedImage | None:
        """Return the image file `name`, or None if it is missing or corrupt."""
        if (path := self.find_file(name)) is None:
            return None
        if path not in self._images:
            self._images[path] = decode_image(path.read_bytes())
        if self._images[path] is None:
            self.record_omission("a plain colour replaces images that cannot be decoded", name)
        return self._images[path]

    def _list_nearby_files(self) -> Iterator[Path]:
        for entry in sorted(self.model.parent.iterdir(), key=lambda path: (path.is_file(), path)):
            is_texture_directory = entry.is_dir() and entry.name.lower().startswith("tex")
            yield from filter(
                Path.is_file, sorted(entry.iterdir()) if is_texture_directory else [entry]
            )

    def _record_path(self, path: Path) -> Path:
        if path not in self.resolved:
            self.resolved.append(path)
        return path
