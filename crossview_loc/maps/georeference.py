"""Giving a raster the CRS and the plain transform that it lacks, in a scratch file."""

import uuid
from pathlib import Path

import rasterio
import rasterio.shutil
from rasterio.crs import CRS
from rasterio.enums import ColorInterp, Resampling
from rasterio.errors import CRSError
from rasterio.transform import Affine
from rasterio.vrt import WarpedVRT

from crossview_loc.errors import CrossviewError


class NotAMapError(CrossviewError):
    """A picture that nothing places on the Earth."""


def georeferenced(path: Path, crs: str, scratch: Path) -> Path:
    """`crs` serves only where the file names none."""
    with rasterio.open(path.resolve()) as dataset:
        points, points_crs = dataset.gcps
        has_transform = not dataset.transform.is_identity
        if not (has_transform or points):
            raise NotAMapError(
                f"{path} has no georeference, so no position: give it a world file, or export it "
                "as a GeoTIFF"
            )
        own = dataset.crs if has_transform else points_crs
        if own and has_transform:
            return path
        system = own or _given(path, crs)
        if has_transform:
            return with_transform(path, system, dataset.transform, scratch)
        is_paletted = ColorInterp.palette in dataset.colorinterp
        with WarpedVRT(
            dataset,
            src_crs=system,
            crs=system,
            resampling=Resampling.nearest if is_paletted else Resampling.cubic,
            add_alpha=ColorInterp.alpha not in dataset.colorinterp,
        ) as warped:
            rasterio.shutil.copy(warped, made := scratch / f"{uuid.uuid4()}.vrt", driver="VRT")
    return made


def with_transform(path: Path, crs: CRS | str, transform: Affine, scratch: Path) -> Path:
    (made := scratch / str(uuid.uuid4()) / f"{path.stem}.vrt").parent.mkdir()
    rasterio.shutil.copy(path.resolve(), made, driver="VRT")
    with rasterio.open(made, "r+") as dataset:
        dataset.crs, dataset.transform = crs, transform
    return made


def _given(path: Path, crs: str) -> CRS:
    if not crs and (sidecar := path.with_suffix(".prj")).is_file():
        crs = sidecar.read_text(errors="replace")
    if not crs:
        raise CrossviewError(f"{path} names no CRS: give the one that it is in, as --crs EPSG:3857")
    try:
        return CRS.from_user_input(int(crs) if crs.isdecimal() else crs)
    except (CRSError, ValueError) as error:
        raise CrossviewError(f"{crs[:40]!r} is not a CRS: give one as --crs EPSG:3857") from error
