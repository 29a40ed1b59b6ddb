"""Every setting, with its default. See docs/settings.md."""

import difflib
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from crossview_loc.errors import CrossviewError


class _Group(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Accuracy(_Group):
    """How far the map and the priors can be trusted."""

    map_error_m: float = Field(default=12.0, gt=0)
    gimbal_sigma_deg: float = Field(default=2.0, gt=0)
    airframe_sigma_deg: float = Field(default=7.0, gt=0)
    slope_sigma_deg: float = Field(default=3.0, gt=0, le=45)
    max_error_m: float = Field(default=50.0, gt=0)


class Mount(_Group):
    """How the camera sits on the body whose attitude the attitude topic gives."""

    yaw_deg: float = Field(default=0.0, ge=-360, le=360)
    pitch_deg: float = Field(default=-90.0, ge=-180, le=180)
    roll_deg: float = Field(default=0.0, ge=-180, le=180)
    stabilized: bool = False


class Topics(_Group):
    """Input topics, live or in a bag. An empty name picks by type in a bag, else the default."""

    image: str = ""
    camera_info: str = ""
    attitude: str = ""
    height: str = ""
    tolerance_s: float = Field(default=0.2, gt=0)


class Config(_Group):
    method: Literal["dense", "atrpf", "rgbd_ema"] = "dense"
    rerank: Literal["auto", "dense", "superglue", "lightglue", "sift", "orb", "loftr"] = "auto"
    model_folder: str = ""
    multi_query: int = Field(default=3, ge=1, le=100)
    threads: int = Field(default=0, ge=0, le=256)
    search_memory_mb: int = Field(default=400, ge=0)
    hfov_deg: float = Field(default=0.0, ge=0, le=170)
    global_frame_id: str = "map"
    base_frame_id: str = "base_link"
    accuracy: Accuracy = Accuracy()
    mount: Mount = Mount()
    topics: Topics = Topics()

    @property
    def reranker(self) -> str:
        if self.rerank != "auto":
            return self.rerank
        return "dense" if self.method == "dense" else "superglue"

    @property
    def workers(self) -> int:
        return self.threads or min(available_cores(), 4)


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def load_config(path: str | Path | None = None, overrides: Mapping[str, Any] = {}) -> Config:
    """Settings from a YAML or ROS parameter file, then `overrides` such as `mount.pitch_deg`."""
    settings: dict[str, Any] = {}
    if path is not None:
        try:
            document = yaml.safe_load(Path(path).read_bytes()) or {}
        except yaml.YAMLError as error:
            raise CrossviewError(f"{path} is not valid YAML: {error}") from error
        if not isinstance(document, dict):
            raise CrossviewError(f"{path} holds no settings: write them as `name: value` lines")
        settings = {
            name.rpartition("ros__parameters.")[2]: value
            for name, value in flatten(document).items()
        }
    settings |= overrides
    return validated(Config, settings, flatten(Config().model_dump()))


def validated[T: BaseModel](
    kind: type[T], settings: Mapping[str, Any], known: Collection[str]
) -> T:
    """Settings under dotted names as a `kind`, or an error that names the first fault."""
    nested: dict[str, Any] = {}
    for name, value in settings.items():
        if name not in known:
            close = difflib.get_close_matches(name, list(known), n=1, cutoff=0.5)
            cure = f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}"
            raise CrossviewError(f"unknown setting {name}: {cure}")
        group, _, leaf = name.rpartition(".")
        (nested.setdefault(group, {}) if group else nested)[leaf] = value
    try:
        return kind.model_validate(nested)
    except ValidationError as error:
        fault = error.errors()[0]
        name = ".".join(map(str, fault["loc"]))
        raise CrossviewError(f"setting {name} is {fault['input']!r}: {fault['msg']}") from error


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted names."""
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        path = f"{prefix}{name}"
        flat |= flatten(value, f"{path}.") if isinstance(value, Mapping) else {path: value}
    return flat
