import pytest

pytest.importorskip("rclpy", reason="ROS is absent: .ci/run installs it")


@pytest.fixture(scope="session")
def install(tmp_path_factory):
    from nodes import colcon_install

    return colcon_install(tmp_path_factory.mktemp("workspace"))


@pytest.fixture
def system(install, tmp_path):
    from nodes import System

    system = System(install, tmp_path)
    yield system
    system.close()
