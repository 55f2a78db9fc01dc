"""A glTF file's JSON and arrays. `json` parses the former, and NumPy and DracoPy the latter."""

import base64
import json
import struct
from functools import cache
from typing import Any

import DracoPy
import numpy as np

from orbitsynth.arrays import Array
from orbitsynth.importers.assets import Assets
from orbitsynth.importers.file_mesh import MAX_TRIANGLES

type Json = dict[str, Any]
DTYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}


def get_extension(owner: Json, name: str) -> Json:
    """Return the extension `name` of a glTF object, or an empty one."""
    return dict(owner.get("extensions", {}).get(name, {}))


class GltfDocument:
    """The glTF or GLB file `content`, whose external files `assets` resolves."""

    def __init__(self, content: bytes, assets: Assets) -> None:
        self.assets = assets
        self._binary_chunk = memoryview(b"")
        if content.startswith(b"glTF"):
            json_end = 20 + struct.unpack_from("<I", content, 12)[0]
            self._binary_chunk = memoryview(content)[json_end + 8 :]
            content = content[20:json_end].rstrip(b"\0")
        self.root: Json = json.loads(content)
        self._get_buffer = cache(self._read_buffer)

    def read_uri(self, uri: str) -> bytes | None:
        """Return the content at `uri`, or None if it is a missing file."""
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2] + "==")
        path = self.assets.find_file(uri)
        return path.read_bytes() if path else None

    def read_view(self, index: int) -> memoryview:
        """Return the bytes of the buffer view at `index`."""
        view = self.root["bufferViews"][index]
        return self._get_buffer(view["buffer"])[view.get("byteOffset", 0) :][: view["byteLength"]]

    def read_accessor(self, index: int, decoded: Array | None = None) -> Array:
        """Return the values [count, width] of the accessor at `index`, or of its `decoded` Draco data."""
        accessor = self.root["accessors"][index]
        if accessor["count"] > 3 * MAX_TRIANGLES:
            raise ValueError(f"accessor {index} has {accessor['count']:,} elements")
        values = self._read_array(accessor) if decoded is None else decoded
        if sparse := accessor.get("sparse"):
            common = {"count": sparse["count"], "byteOffset": 0}
            rows = self._read_array(common | {"type": "SCALAR"} | sparse["indices"])
            values = values.copy()
            values[rows[:, 0]] = self._read_array(accessor | common | sparse["values"])
        if accessor.get("normalized") and values.dtype.kind in "iu":
            return np.maximum(values / np.iinfo(DTYPES[accessor["componentType"]]).max, -1)
        return values

    def read_primitive(self, primitive: Json) -> tuple[dict[str, Array], Array]:
        """Return the vertex attributes of `primitive` by name, and its flat vertex indices."""
        decoded = {}
        indices = None
        if draco := get_extension(primitive, "KHR_draco_mesh_compression"):
            mesh = DracoPy.decode(bytes(self.read_view(draco["bufferView"])))
            by_id = {attribute["unique_id"]: attribute["data"] for attribute in mesh.attributes}
            decoded = {name: by_id[unique_id] for name, unique_id in draco["attributes"].items()}
            indices = mesh.faces
        elif "indices" in primitive:
            indices = self.read_accessor(primitive["indices"])
        attributes = {
            name: self.read_accessor(index, decoded.get(name))
            for name, index in primitive["attributes"].items()
            if name.startswith(("POSITION", "TEXCOORD", "COLOR_0", "JOINTS", "WEIGHTS"))
        }
        indices = np.arange(len(attributes["POSITION"])) if indices is None else indices
        return attributes, np.ravel(indices).astype(np.int64)

    def _read_buffer(self, index: int) -> memoryview:
        uri = self.root["buffers"][index].get("uri")
        if (content := self.read_uri(uri) if uri else self._binary_chunk) is None:
            raise FileNotFoundError(uri)
        return memoryview(content)

    def _read_array(self, accessor: Json) -> Array:
        dtype = np.dtype(DTYPES[accessor["componentType"]])
        shape = (accessor["count"], WIDTHS[accessor["type"]])
        if "bufferView" not in accessor:
            return np.zeros(shape, dtype)
        view = self.root["bufferViews"][accessor["bufferView"]]
        strides = (view.get("byteStride") or shape[1] * dtype.itemsize, dtype.itemsize)
        content = self.read_view(accessor["bufferView"])[accessor.get("byteOffset", 0) :]
        return np.ndarray(shape, dtype, content, 0, strides)
