"""A real control plane with the admission plugins of a managed one, such as GKE."""

import asyncio

import pytest

from muster.local.control_plane import Component
from tests.controller.conftest import controller, kubectl, kubelets  # noqa: F401
from tests.integrations.clearml.conftest import clearml, gateway, session  # noqa: F401
from tests.support.plane import FLAGS, install_muster, prepared

PLUGINS = "--enable-admission-plugins=ExtendedResourceToleration,PodNodeSelector"


@pytest.fixture(scope="module")
def plane(programs, tmp_path_factory):
    flags = FLAGS | {Component.API_SERVER: [*FLAGS[Component.API_SERVER], PLUGINS]}
    plane = prepared(tmp_path_factory.mktemp("plane"), programs, flags)
    asyncio.run(plane.start())
    asyncio.run(install_muster(plane))
    yield plane
    asyncio.run(plane.stop())
