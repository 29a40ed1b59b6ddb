import pytest
import stand_ins

from crossview_loc import Config


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Settings whose model folder holds small random networks, as if they had been downloaded."""
    folder = tmp_path_factory.mktemp("models")
    for write in (stand_ins.midas, stand_ins.superglue, stand_ins.loftr):
        write(folder / write.__name__)
    return Config(model_folder=str(folder))
