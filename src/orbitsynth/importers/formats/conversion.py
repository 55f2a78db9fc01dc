"""Reads .blend, FBX and STEP files by converting them to binary glTF."""

from contextlib import closing
from pathlib import Path

from orbitsynth.errors import InputError
from orbitsynth.importers.assets import Assets
from orbitsynth.importers.file_mesh import FileMesh
from orbitsynth.importers.formats.gltf import read_gltf
from orbitsynth.render.cycles.process import BlenderError, BlenderProcess

CONVERSION_TIMEOUT_S = 600.0


def read_with_blender(path: Path, assets: Assets) -> list[FileMesh]:
    """Return the meshes of the .blend or FBX file at `path`, recording its dependencies in `assets`.

    Raises:
        InputError: Blender cannot read the file.
    """
    with path.open("rb") as file:
        head = file.read(4096)
    if path.suffix.lower() == ".fbx" and b"FBX" in head and not head.startswith(b"Kaydara"):
        raise InputError(f"{path} is text (ASCII) FBX. Export it as binary FBX, or as glTF")
    with closing(BlenderProcess()) as blender:
        output_path = blender.scratch_directory / "model.glb"
        try:
            references = blender.send_request(
                "converter.open_model", CONVERSION_TIMEOUT_S, path=str(path.absolute())
            )
            for name in references["libraries"]:
                assets.find_file(name)
            texture_paths = map(assets.find_file, references["textures"])
            approximated = blender.send_request(
                "converter.export_model",
                CONVERSION_TIMEOUT_S,
                output_path=str(output_path),
                texture_paths=[texture and str(texture.absolute()) for texture in texture_paths],
            )
        except BlenderError as error:
            raise InputError(f"Blender cannot read {path}: {error}") from None
        for name in approximated:
            assets.record_omission("plain colours approximate these procedural materials", name)
        return read_gltf(path, assets, output_path.read_bytes())


def read_step(path: Path, assets: Assets) -> list[FileMesh]:
    """Return the meshes of the STEP file at `path`, in metres. Raises `InputError` without cascadio."""
    try:
        import cascadio
    except ImportError:
        raise InputError(
            f"{path} is STEP, which needs an extra. In the checkout: pip install '.[step]'"
        ) from None
    content = cascadio.load(path.read_bytes(), "step", tol_linear=0.01, tol_relative=True)
    return read_gltf(path, assets, bytes(content))
