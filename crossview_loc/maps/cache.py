"""Opening a map: a pack as it is, or a raster that is packed on first use."""

import hashlib
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from crossview_loc.maps.pack import FORMAT_VERSION, SUFFIX, MapPack


def open_map(path: str | Path, model: str | Path | None = None, progress: bool = False) -> MapPack:
    path = Path(path)
    if path.suffix.lower() == SUFFIX:
        return MapPack(path)
    # An aircraft that flies from a pack never pays for these imports.
    from crossview_loc.maps.build import build_pack
    from crossview_loc.maps.raster import open_raster
    from crossview_loc.runtime.resnet import weights_path

    digest = hashlib.sha256(f"format {FORMAT_VERSION}".encode())
    with open_raster(path) as raster:
        # Sidecars and a mosaic's members shape the map as much as the file itself.
        files = [*raster.files, *([] if model is None else [weights_path(model)])]
    for name in files:
        with name.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    folder = user_cache_path("crossview_loc", ensure_exists=True)
    cached = folder / f"{digest.hexdigest()[:32]}{SUFFIX}"
    # Several nodes open the same raster at once; one packs it.
    with FileLock(cached.with_suffix(".lock")):
        if cached.exists():
            return MapPack(cached)
        return build_pack(path, cached, model=model, progress=progress)
