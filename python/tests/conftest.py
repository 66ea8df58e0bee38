import contextlib
from collections.abc import Iterator

import pytest
from support import Gateway, Network, running

from fumehood import Fumehood, Sandbox


@pytest.fixture(scope="session", autouse=True)
def no_settings() -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        for name in ["URL", "TOKEN", "USER", "CONFIG", "DATABASE_URL"]:
            patch.delenv(f"FUMEHOOD_{name}", raising=False)
        patch.setenv("LANGSMITH_TRACING", "false")
        yield


@pytest.fixture(scope="session")
def gateway(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Gateway]:
    with running(tmp_path_factory.mktemp("gateway")) as gateway:
        yield gateway


@pytest.fixture(scope="session")
def token(gateway: Gateway) -> str:
    return gateway.token("tenant")


@pytest.fixture(scope="session")
def hood(gateway: Gateway, token: str) -> Iterator[Fumehood]:
    with Fumehood(gateway.url, token) as hood:
        yield hood


@pytest.fixture(scope="session")
def shared_box(hood: Fumehood) -> Iterator[Sandbox]:
    with hood.sandbox("shared") as box:
        yield box


@pytest.fixture
def box(shared_box: Sandbox) -> Sandbox:
    """Emptied for each test, which is much quicker than a new one."""
    shared_box.exec("find /workspace /tmp -mindepth 1 -delete")
    return shared_box


@pytest.fixture
def network(gateway: Gateway) -> Iterator[Network]:
    with contextlib.closing(Network(gateway)) as network:
        yield network
