"""A pack while it is built: a folder of finished members, from which a killed build goes on."""

import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from crossview_loc.errors import CrossviewError
from crossview_loc.files import atomic_write
from crossview_loc.maps.pack import Tiles

_KEY = ".key"


class Staging(Tiles):
    def has(self, member: str) -> bool:
        return (self.path / member).is_file()

    def read(self, member: str) -> bytes:
        return (self.path / member).read_bytes()

    def write(self, member: str, data: bytes) -> None:
        with atomic_write(self.path / member) as file:
            file.write(data)

    def stored(self, member: str) -> NDArray[np.int8]:
        return np.frombuffer(self.read(member), np.int8)


@contextmanager
def staged(output: Path, key: str, kept_pictures: int) -> Iterator[Staging]:
    """Members that an earlier build of the same `key` left are kept. All become `output`."""
    folder = output.with_name(f".{output.name}.partial")
    folder.mkdir(parents=True, exist_ok=True)
    staging = Staging(folder / "members", kept_pictures)
    with FileLock(folder / "lock"):
        if staging.path.exists() and not (staging.has(_KEY) and staging.read(_KEY) == key.encode()):
            shutil.rmtree(staging.path)
        staging.write(_KEY, key.encode())
        try:
            yield staging
        except CrossviewError:  # Bad input, which no second try would get past.
            shutil.rmtree(folder, ignore_errors=True)
            raise
        with (
            atomic_write(output, folder / "pack") as file,
            zipfile.ZipFile(file, "w") as archive,
        ):
            for path in sorted(staging.path.rglob("[!.]*.*")):
                member = zipfile.ZipInfo(path.relative_to(staging.path).as_posix())
                archive.writestr(member, path.read_bytes())
        shutil.rmtree(folder, ignore_errors=True)
