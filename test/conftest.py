import os

import pytest
from hypothesis import settings
from support import ALONE

from crossview_loc import Localizer, build_pack, localize, open_flight
from crossview_loc.cli.main import main
from crossview_loc.demo import figure_eight
from crossview_loc.evaluation.track import read_track
from crossview_loc.flights.rendered import Conditions, RenderedFlight
from crossview_loc.maps.landscape import write_landscape

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Packs are cached apart from the user's. The hub's cache stays where it is."""
    from huggingface_hub.constants import HF_HOME

    os.environ["HF_HOME"] = HF_HOME
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def raster(tmp_path_factory):
    path = tmp_path_factory.mktemp("map") / "map.tif"
    write_landscape(path, side_m=640, seed=1)
    return path


@pytest.fixture(scope="session")
def pack(raster):
    return build_pack(raster, raster.with_suffix(".cvmap"))


@pytest.fixture
def localizer(pack):
    return Localizer(pack, ALONE)


@pytest.fixture(scope="session")
def rendered(raster):
    conditions = Conditions(gain_rgb=(1.1, 0.9, 0.8), gamma=1.2, blur_px=1.5, noise=3)
    return RenderedFlight(raster, figure_eight(6, 180, 120), conditions=conditions)


@pytest.fixture(scope="session")
def folder(rendered, tmp_path_factory):
    path = tmp_path_factory.mktemp("flight")
    rendered.save(path)
    return path


@pytest.fixture(scope="session")
def frames(folder):
    return list(open_flight(folder))


@pytest.fixture(scope="session")
def folder_run(folder, pack, tmp_path_factory):
    output = tmp_path_factory.mktemp("run")
    localize(folder, pack.path, output, truth=folder / "truth.csv")
    return output


@pytest.fixture(scope="session")
def folder_track(folder_run):
    return read_track(folder_run)


@pytest.fixture(scope="session")
def encoder(pack, tmp_path_factory):
    """ATRPF, briefly trained on the map alone."""
    from crossview_loc import train

    path = tmp_path_factory.mktemp("atrpf")
    train(pack.path, path, "atrpf", settings={"steps": 40}, heights_agl_m=(110, 130))
    return path


@pytest.fixture(scope="session")
def tile_pack(raster, encoder):
    return build_pack(raster, encoder / "map.cvmap", (110, 130), encoder, method="atrpf")


@pytest.fixture
def refusal(capsys):
    """Runs a command that must fail with one line, and returns that line."""

    def run(*arguments):
        assert main([str(argument) for argument in arguments]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run
