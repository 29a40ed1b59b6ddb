"""Where trained encoders and other people's networks are kept."""

import hashlib
from pathlib import Path

from platformdirs import user_data_path

from crossview_loc.errors import CrossviewError
from crossview_loc.runtime.network import Network

WEIGHTS = "model.safetensors"


def model_folder(setting: str | Path | None) -> Path:
    return Path(setting).expanduser() if setting else user_data_path("crossview_loc") / "models"


def exported(folder: str | Path | None, model: str, graph: str, threads: int) -> Network:
    """One of the graphs that `crossview export MODEL` leaves in the model folder."""
    path = model_folder(folder) / model / f"{graph}.onnx"
    if not path.is_file():
        raise CrossviewError(
            f"the {model} model is missing: run `crossview export {model}`, or copy its "
            f"{path.name} to {path.parent}"
        )
    return Network(path, threads)


def weights_path(model: Path) -> Path:
    """A model is a folder, or the weights' own file."""
    return model / WEIGHTS if model.is_dir() else model


def graph_path(model: Path) -> Path:
    return weights_path(model).with_suffix(".onnx")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
