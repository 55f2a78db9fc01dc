"""Model files that use the corners of each format's specification, with their surface areas."""

import base64
import json
import struct

import numpy as np

SQUARE = np.array([(0, 0, 0), (1, 0, 0), (0, 1, 0), (1, 1, 0)], "f4")
U_SHAPE = [(0, 0), (4, 0), (4, 3), (3, 3), (3, 1), (1, 1), (1, 3), (0, 3)]  # Of area 8.
COMPONENT_TYPES = {"u1": 5121, "u2": 5123, "f4": 5126}
TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}


def build_gltf(arrays=(), primitive=None, node=None, mesh=None, extra_nodes=(), **root):
    """Return a unit square as a strip. Accessor 0 is its positions, and `arrays` follow."""
    arrays = [SQUARE, *arrays]
    primitive = {"attributes": {"POSITION": 0}, "mode": 5} | (primitive or {})
    document = {
        "asset": {"version": "2.0"},
        "buffers": [{"byteLength": a.nbytes, "uri": encode_uri(a.tobytes())} for a in arrays],
        "bufferViews": [{"buffer": i, "byteLength": a.nbytes} for i, a in enumerate(arrays)],
        "accessors": [
            {"bufferView": i, "count": len(a), "type": TYPES[a[0].size]}
            | {"componentType": COMPONENT_TYPES[a.dtype.str[1:]]}
            for i, a in enumerate(arrays)
        ],
        "meshes": [{"primitives": [primitive]} | (mesh or {})],
        "nodes": [{"mesh": 0} | (node or {}), *extra_nodes],
        "scenes": [{"nodes": list(range(1 + len(extra_nodes)))}],
    }
    return json.dumps(document | root).encode()


def encode_uri(content):
    return "data:application/octet-stream;base64," + base64.b64encode(content).decode()


def build_ply(encoding):
    """Return a concave octagon and a triangle of area 6 above it."""
    vertices = [(x, y, 0) for x, y in U_SHAPE] + [(0, 0, 1), (4, 0, 1), (4, 3, 1)]
    faces = [range(8), range(8, 11)]
    header = (
        f"ply\nformat {encoding} 1.0\nelement vertex 11\nproperty float x\nproperty float y\n"
        "property float z\nelement face 2\nproperty list uchar int vertex_indices\nend_header\n"
    ).encode()
    if encoding == "ascii":
        rows = [*vertices, *((len(face), *face) for face in faces)]
        return header + "".join(" ".join(map(str, row)) + "\n" for row in rows).encode()
    order = "<" if "little" in encoding else ">"
    rows = [struct.pack(f"{order}3f", *vertex) for vertex in vertices]
    rows += [struct.pack(f"{order}B{len(face)}i", len(face), *face) for face in faces]
    return header + b"".join(rows)


MORPH = {"arrays": [SQUARE * np.float32([4, 0, 0])], "primitive": {"targets": [{"POSITION": 1}]}}
INSTANCING = "EXT_mesh_gpu_instancing"
SPECIFICATION_FILES = {
    "strip.gltf": (build_gltf(), 1),
    "fan.gltf": (build_gltf([np.array([0, 1, 3, 2], "u2")], {"mode": 6, "indices": 1}), 1),
    "morph.gltf": (build_gltf(**MORPH, mesh={"weights": [0.5]}), 3),
    "node-morph.gltf": (build_gltf(**MORPH, mesh={"weights": [0.5]}, node={"weights": [1]}), 5),
    # The joint moves the edge x = 1 to x = 1 + 5 - 2. The node's own scale is ignored.
    "skin.gltf": (
        build_gltf(
            [
                np.array([(0, 0, 0, 0), (1, 0, 0, 0)] * 2, "u1"),
                np.array([(1, 0, 0, 0)] * 4, "f4"),
                np.array([np.eye(4).ravel(), [*np.eye(4)[:3].ravel(), -2, 0, 0, 1]], "f4"),
            ],
            {"attributes": {"POSITION": 0, "JOINTS_0": 1, "WEIGHTS_0": 2}},
            {"skin": 0, "scale": [7, 7, 7]},
            extra_nodes=[{}, {"translation": [5, 0, 0]}],
            skins=[{"joints": [1, 2], "inverseBindMatrices": 3}],
        ),
        4,
    ),
    "instances.gltf": (
        build_gltf(
            [np.array([(0, 0, 0), (5, 0, 0)], "f4"), np.array([(1, 1, 1), (2, 3, 1)], "f4")],
            node={"extensions": {INSTANCING: {"attributes": {"TRANSLATION": 1, "SCALE": 2}}}},
            extensionsUsed=[INSTANCING],
        ),
        7,
    ),
    "white-space.obj": (
        b"  v\t0 0 0\r\nv  2 0 \\\r\n 0\r\nv 2 1 0 # corner\r\n\tv 0 1 0\r\n f\t1  2 \\\r\n 3 4 \r\n",
        2,
    ),
    "lines.obj": (b"v 0 0 0\nv 1 0 0\nv 1 2 0\nf 1 2 3\nl 1 2\n", 1),
    "text.ply": (build_ply("ascii"), 14),
    "little-endian.ply": (build_ply("binary_little_endian"), 14),
    "big-endian.ply": (build_ply("binary_big_endian"), 14),
}
