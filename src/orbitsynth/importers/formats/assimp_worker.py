"""A script that reads the model file of its argument, and marshals the meshes to standard output."""

import marshal
import sys

import assimp_py

STEPS = (
    assimp_py.Process_ValidateDataStructure
    | assimp_py.Process_Triangulate
    | assimp_py.Process_JoinIdenticalVertices
)

if __name__ == "__main__":
    try:
        scene = assimp_py.import_file(sys.argv[1], STEPS)
    except (RuntimeError, ValueError) as error:
        sys.exit(str(error).rpartition("': ")[2])
    meshes = [
        (
            scene.materials[mesh.material_index].get("NAME", ""),
            bytes(mesh.vertices),
            bytes(mesh.indices),
            bytes(mesh.texcoords[0]) if mesh.texcoords else b"",
            bytes(mesh.colors[0]) if mesh.colors else b"",
        )
        for mesh in scene.meshes
    ]
    marshal.dump(meshes, sys.stdout.buffer)
