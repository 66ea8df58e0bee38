import asyncio
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import Gateway, Network, until

from fumehood import Fumehood, FumehoodError, Sandbox, SandboxBackend


def test_a_command_takes_its_options(box: Sandbox) -> None:
    run = box.exec('cat; echo "$A $PWD" >&2; exit 4', stdin="in €", env={"A": "b"}, cwd="/tmp")
    assert (run.stdout, run.stderr, run.exit_code, run.ending) == ("in €", "b /tmp\n", 4, "exited")
    assert box.exec("sleep 20", timeout=0.1).ending == "timeout"
    assert len({box.exec("echo $RANDOM$RANDOM", idempotency_key="once").stdout for _ in range(2)}) == 1


def test_a_sandbox_takes_its_options(hood: Fumehood, gateway: Gateway, token: str) -> None:
    with hood.sandbox(limits={"memory_mb": 128, "disk_mb": 64}, allow=("packages.example.com",)) as box:
        info = gateway.rest("GET", f"/sandboxes/{box.id}", token)
    assert (info["limits"]["memoryMb"], info["limits"]["diskMb"]) == (128, 64)
    assert info["network"] == {"allow": ["packages.example.com"]}
    box.destroy()


def test_an_error_has_the_gateways_code_and_hint(box: Sandbox) -> None:
    with pytest.raises(FumehoodError, match=r"not found\. Check the path") as raised:
        box.read("none")
    assert raised.value.code == "file_not_found"
    with pytest.raises(FumehoodError, match="writable folders"):
        box.write({"/etc/a": "x", "b": "kept"})
    assert box.read("b") == b"kept"


def test_users_are_kept_apart(hood: Fumehood) -> None:
    assert len({each.sandbox("mine").id for each in [hood, hood.for_user("zoë"), hood.for_user("al")]}) == 3
    with pytest.raises(FumehoodError, match="user"):
        hood.for_user("").sandbox("mine")


def test_wrong_settings_show_at_once(gateway: Gateway, network: Network) -> None:
    with pytest.raises(FumehoodError, match="FUMEHOOD_TOKEN"):
        Fumehood(gateway.url)
    for url in ["localhost:1", "http://localhost:port"]:
        with pytest.raises(FumehoodError, match="url"):
            Fumehood(url, "token")
    with Fumehood(gateway.url, "wrong") as hood, pytest.raises(FumehoodError, match="not one of this gateway's"):
        hood.sandbox()
    with pytest.raises(FumehoodError, match="closed"):
        hood.sandbox()
    network.close()
    with Fumehood(network.url, "token") as hood, pytest.raises(FumehoodError, match="fumehood serve"):
        hood.sandbox()


def test_a_gateway_with_tls_needs_its_ca(tmp_path: Path, request: pytest.FixtureRequest) -> None:
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test -addext"
    subprocess.run([*make.split(), "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True, capture_output=True)
    cert, key = tmp_path / "cert", tmp_path / "key"
    gateway = Gateway(tmp_path, tls={"cert": str(cert), "key": str(key)})
    request.addfinalizer(gateway.stop)
    url, token = f"https://127.0.0.1:{gateway.port}", gateway.tokens[0]

    with Fumehood(url, token) as hood, pytest.raises(FumehoodError, match="Trust its CA"):
        hood.sandbox()
    for wrong in [key, tmp_path / "missing"]:
        with pytest.raises(FumehoodError, match=f"{wrong}.*PEM"):
            Fumehood(url, token, ca=wrong)
    with Fumehood(url, token, ca=cert) as hood, hood.sandbox() as box:
        assert box.exec("echo hi").stdout == "hi\n"


def test_one_client_serves_several_event_loops(box: Sandbox) -> None:
    assert [asyncio.run(box.aexec(f"echo {number}")).stdout for number in range(2)] == ["0\n", "1\n"]


def test_a_change_whose_answer_is_lost_is_made_once(box: Sandbox, network: Network, token: str) -> None:
    with Fumehood(network.url, token) as hood:
        backend = SandboxBackend(hood.sandbox(box.name), overwrite=False)
        network.answers_to_lose = 1
        assert backend.write("/workspace/log", "-").error is None
        network.answers_to_lose = 2
        assert backend.edit("/workspace/log", "-", "-x").occurrences == 1
        network.answers_to_lose = 1
        assert backend.execute("printf y >> log; cat log").output == "-xy"
        assert network.answers_to_lose == 0


@pytest.mark.parametrize("fault", ["cut", "SIGKILL", "SIGTERM"])
def test_a_command_survives(box: Sandbox, gateway: Gateway, network: Network, token: str, fault: str) -> None:
    with Fumehood(network.url if fault == "cut" else gateway.url, token) as hood, ThreadPoolExecutor() as pool:
        run = pool.submit(hood.sandbox(box.name).exec, "echo ran >> log; until [ -e go ]; do sleep .02; done; cat log")
        box.exec("until [ -e log ]; do sleep .02; done")
        if fault == "cut":
            network.cut()
        else:
            gateway.stop(signal.Signals[fault])
            gateway.start()
        box.write({"go": ""})
        assert (run.result().stdout, run.result().exit_code) == ("ran\n", 0)


def test_it_gives_up_on_a_gateway_that_stays_away(box: Sandbox, network: Network, token: str) -> None:
    with Fumehood(network.url, token, reconnect_timeout=0.1) as hood:
        remote = hood.sandbox(box.name)
        network.close()
        with pytest.raises(FumehoodError, match="may have taken effect"):
            remote.exec("true")


async def test_a_call_that_is_rate_limited_waits(gateway: Gateway) -> None:
    async with Fumehood(gateway.url, gateway.token("slow")) as hood:
        boxes = await asyncio.gather(*(hood.asandbox("one") for _ in range(13)))
    assert len({box.id for box in boxes}) == 1


def test_closing_kills_the_commands_in_flight(box: Sandbox, gateway: Gateway, token: str) -> None:
    with ThreadPoolExecutor() as pool, Fumehood(gateway.url, token) as hood:
        pool.submit(hood.sandbox(box.name).exec, "sleep 4321")
        until(lambda: box.exec("pgrep -x sleep").exit_code == 0)
    until(lambda: box.exec("pgrep -x sleep").exit_code == 1)


def test_a_client_that_is_left_open_says_nothing(gateway: Gateway, token: str) -> None:
    program = (
        "import fumehood; kept = fumehood.Fumehood().sandbox('open'); fumehood.Fumehood().sandbox('open').destroy()"
    )
    env = {**os.environ, "FUMEHOOD_URL": gateway.url, "FUMEHOOD_TOKEN": token}
    ended = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, check=False)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_ctrl_c_kills_the_command_and_a_forked_child_can_call(box: Sandbox, gateway: Gateway, token: str) -> None:
    program = """
import os, signal, sys, fumehood
signal.signal(signal.SIGINT, signal.default_int_handler)
box = fumehood.Fumehood().sandbox("shared")
assert "deepagents" not in sys.modules
if os.fork() == 0:
    sys.exit(box.exec("exit 7").exit_code)
print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
box.exec("sleep 4321")
"""
    env = {**os.environ, "FUMEHOOD_URL": gateway.url, "FUMEHOOD_TOKEN": token}
    with subprocess.Popen([sys.executable, "-c", program], env=env, stdout=subprocess.PIPE) as child:
        try:
            until(lambda: box.exec("pgrep -x sleep").exit_code == 0)
        finally:
            child.send_signal(signal.SIGINT)
        assert child.communicate()[0] == b"7\n"
    until(lambda: box.exec("pgrep -x sleep").exit_code == 1)
