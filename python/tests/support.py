import contextlib
import json
import re
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self, override

import httpx2
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig

CLI = str(Path(__file__).parents[2] / "dist/cli/main.js")

type Turn = list[tuple[str, dict[str, Any]]]


class Gateway:
    """A real `fumehood serve`, from the build."""

    def __init__(self, folder: Path, **settings: object) -> None:
        self.folder = folder
        self.settings = settings
        self.port = 0
        self.tokens = re.findall(r"FUMEHOOD_TOKEN=(\S+)", self.start())

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def start(self) -> str:
        config, log = self.folder / "config.json", self.folder / "log"
        policy = {"tenants": {"slow": {"callsPerSecond": 5}}, "egress": {"hosts": ["packages.example.com"]}}
        config.write_text(json.dumps({"port": self.port, "pool": {"size": 0}, **policy, **self.settings}))
        with log.open("w") as output:
            command = ["node", CLI, "serve", "--data-dir", str(self.folder), "--config", str(config)]
            self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=output)
        while not (listening := re.search(r"listening on \S+:(\d+)\s", log.read_text())):
            assert self.process.poll() is None, log.read_text()
            time.sleep(0.02)
        self.port = int(listening[1])
        return log.read_text()

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        self.process.send_signal(how)
        self.process.wait()

    def rest(self, method: str, path: str, token: str | None = None, **fields: object) -> dict[str, Any]:
        headers = {"authorization": f"Bearer {token or self.tokens[0]}"}
        answer = httpx2.request(method, f"{self.url}/v1{path}", headers=headers, json=fields or None, trust_env=False)
        return dict(answer.raise_for_status().json())

    def token(self, tenant: str) -> str:
        return str(self.rest("POST", "/token/create", tenant=tenant)["token"])


class Network:
    """Stands between a client and the gateway, to make a network's faults on demand."""

    def __init__(self, gateway: Gateway) -> None:
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.sockets: list[socket.socket] = []
        self.answers_to_lose = 0
        threading.Thread(target=self._accept, args=[gateway.port], daemon=True).start()

    def cut(self) -> None:
        while self.sockets:
            with contextlib.suppress(OSError, IndexError), self.sockets.pop() as end:
                end.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with contextlib.suppress(OSError), self.listener:
            self.listener.shutdown(socket.SHUT_RDWR)
        self.cut()

    def _accept(self, port: int) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, upstream = self.listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                self.sockets += [client, upstream]
                for arguments in [(client, upstream, False), (upstream, client, True)]:
                    threading.Thread(target=self._carry, args=arguments, daemon=True).start()

    def _carry(self, source: socket.socket, target: socket.socket, is_answer: bool) -> None:
        with contextlib.suppress(OSError):
            while piece := source.recv(65536):
                if is_answer and self.answers_to_lose:
                    self.answers_to_lose -= 1
                    break
                target.sendall(piece)
            target.shutdown(socket.SHUT_RDWR)


class ScriptedModel(BaseChatModel):
    """Takes the turns that the user's last message lists. Like some real models, it reuses its calls' ids."""

    @property
    @override
    def _llm_type(self) -> str:
        return "scripted"

    @override
    def bind_tools(self, tools: Sequence[object], **_: object) -> Self:
        return self

    @override
    def _generate(self, messages: list[BaseMessage], *_: object, **__: object) -> ChatResult:
        asked = max(index for index, message in enumerate(messages) if isinstance(message, HumanMessage))
        turns: list[Turn] = [*json.loads(messages[asked].text), []]
        turn = turns[sum(isinstance(message, AIMessage) for message in messages[asked:])]
        calls = [{"id": f"call_{index}", "name": name, "args": args} for index, (name, args) in enumerate(turn)]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("" if calls else "Done.", tool_calls=calls))])


def script(*turns: Turn) -> Any:  # noqa: ANN401 - each graph has an input type of its own
    return {"messages": [HumanMessage(json.dumps(turns))]}


def shell(command: str) -> Turn:
    return [("execute", {"command": command})]


def results(state: dict[str, Any]) -> list[str]:
    return [message.text for message in state["messages"] if isinstance(message, ToolMessage)]


def thread(thread_id: str, **more: object) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id, **more}}


def until(condition: Callable[[], object]) -> None:
    """The limit is a bound on a hang, not a measure of speed."""
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextlib.contextmanager
def running(folder: Path) -> Iterator[Gateway]:
    gateway = Gateway(folder)
    try:
        yield gateway
    finally:
        try:
            gateway.rest("POST", "/prune", olderThanMs=0)
        finally:
            gateway.stop()
