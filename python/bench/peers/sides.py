"""Each library behind the same few calls, by the fastest way that its public API has."""

import asyncio
import contextlib
import shlex
import site
import subprocess
import tempfile
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, override

import docker
from deepagents_docker import DockerSandbox
from langchain_core.callbacks import CallbackManager
from langchain_core.runnables.config import var_child_runnable_config
from llm_sandbox import SandboxSession
from llm_sandbox.pool import PoolConfig, create_pool_manager
from swerex.deployment.docker import DockerDeployment
from swerex.runtime.abstract import Command, ReadFileRequest, UploadRequest, WriteFileRequest

from fumehood import Fumehood, SandboxBackend

engine = docker.from_env(max_pool_size=50)
POOL_SIZE = 20


class Box(ABC):
    """Paths are relative to `root`. A library with no edit or search gets what its users would write."""

    root = "/workspace"

    @abstractmethod
    def run(self, command: str) -> str: ...

    @abstractmethod
    def read(self, path: str) -> str: ...

    @abstractmethod
    def write(self, path: str, text: str) -> None: ...

    @abstractmethod
    def upload(self, folder: Path, path: str) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def edit(self, path: str, old: str, new: str) -> None:
        self.write(path, self.read(path).replace(old, new))

    def search(self, path: str, text: str) -> int:
        return len(self.run(f"rg --fixed-strings --line-number {text} {self.root}/{path}").splitlines())


class Host(Box):
    """The floor: the same work by this process, with no sandbox."""

    def __init__(self) -> None:
        self.folder = tempfile.TemporaryDirectory()
        self.root = self.folder.name

    @override
    def run(self, command: str) -> str:
        return subprocess.run(["bash", "-c", command], capture_output=True, text=True, check=True).stdout

    @override
    def read(self, path: str) -> str:
        return Path(self.root, path).read_text()

    @override
    def write(self, path: str, text: str) -> None:
        Path(self.root, path).write_text(text)

    @override
    def upload(self, folder: Path, path: str) -> None:
        subprocess.run(["cp", "-r", folder, f"{self.root}/{path}"], check=True)

    @override
    def close(self) -> None:
        self.folder.cleanup()


class Bare(Host):
    """The floor for starts and for memory: a container that runs its one command, and then sleeps."""

    def __init__(self, image: str) -> None:
        self.image = image

    @override
    def run(self, command: str) -> str:
        words = ["bash", "-c", f"{command}; exec sleep infinity"]
        self.id = engine.api.create_container(self.image, words, network_disabled=True)["Id"]
        output = engine.api.attach(self.id, stream=True)
        engine.api.start(self.id)
        return str(next(output).decode())

    @override
    def close(self) -> None:
        engine.api.remove_container(self.id, force=True)


class Backend(Box):
    """A backend of deepagents, each call made as a tool call of its own."""

    backend: Any
    files_root: str

    def call(self, method: str, *arguments: object) -> Any:  # noqa: ANN401 - each method has a result type of its own
        config: Any = {"metadata": {"lc_tool_call_id": str(uuid.uuid4())}, "callbacks": CallbackManager([])}
        with var_child_runnable_config.set(config):
            return getattr(self.backend, method)(*arguments)

    @override
    def run(self, command: str) -> str:
        return str(self.call("execute", command).output)

    @override
    def read(self, path: str) -> str:
        return str(self.call("read", f"{self.files_root}/{path}").file_data["content"])

    @override
    def write(self, path: str, text: str) -> None:
        self.call("write", f"{self.files_root}/{path}", text)

    @override
    def edit(self, path: str, old: str, new: str) -> None:
        self.call("edit", f"{self.files_root}/{path}", old, new)

    @override
    def search(self, path: str, text: str) -> int:
        return len(self.call("grep", text, f"{self.files_root}/{path}").matches)

    @override
    def upload(self, folder: Path, path: str) -> None:
        files = []
        for parent, _, names in folder.walk():
            source, target = str(parent), f"{self.files_root}/{path}/{parent.relative_to(folder)}"
            for name in names:
                with open(f"{source}/{name}", "rb", buffering=0) as file:
                    files.append((f"{target}/{name}", file.read()))
        self.call("upload_files", files)


class Ours(Backend):
    files_root = "/workspace"

    def __init__(self, hood: Fumehood) -> None:
        self.box = hood.sandbox()
        self.backend = SandboxBackend(self.box)

    @override
    def close(self) -> None:
        self.box.destroy()


class DeepagentsDocker(Backend):
    """Its files are in a folder of the host, which the container mounts, so its file calls never enter that."""

    root, files_root = "/shared", ""

    def __init__(self, image: str) -> None:
        # Our limits, and not its default of half a core.
        limits = {"cpus": 2, "memory": "1g"}
        self.backend = DockerSandbox(image=image, allow_outbound_traffic=False, extra_run_args=["--user=0"], **limits)

    @override
    def upload(self, folder: Path, path: str) -> None:
        subprocess.run(["cp", "-r", folder, self.backend.shared_dir / path], check=True)

    @override
    def close(self) -> None:
        self.backend.close()


class SweRex(Box):
    """Its server is mounted into the image, installed and compiled. `execute` is faster than its sessions."""

    def __init__(self, image: str, launcher: Path, port_network: str) -> None:
        self.loop = asyncio.new_event_loop()
        mounts = [f"-v={site.getsitepackages()[0]}:/opt/rex:ro", f"-v={launcher}:/usr/local/bin/swerex-remote:ro"]
        arguments = [*mounts, f"--network={port_network}", "--user=0"]
        self.deployment = DockerDeployment(image=image, pull="never", docker_args=arguments)
        self.loop.run_until_complete(self.deployment.start())
        self.runtime = self.deployment.runtime

    @override
    def run(self, command: str) -> str:
        return str(self.loop.run_until_complete(self.runtime.execute(Command(command=command, shell=True))).stdout)

    @override
    def read(self, path: str) -> str:
        request = ReadFileRequest(path=f"{self.root}/{path}")
        return str(self.loop.run_until_complete(self.runtime.read_file(request)).content)

    @override
    def write(self, path: str, text: str) -> None:
        request = WriteFileRequest(path=f"{self.root}/{path}", content=text)
        self.loop.run_until_complete(self.runtime.write_file(request))

    @override
    def upload(self, folder: Path, path: str) -> None:
        request = UploadRequest(source_path=str(folder), target_path=f"{self.root}/{path}")
        self.loop.run_until_complete(self.runtime.upload(request))

    @override
    def close(self) -> None:
        self.loop.run_until_complete(self.deployment.stop())
        self.loop.close()


class LlmSandbox(Box):
    def __init__(self, image: str, pool: object = None) -> None:
        self.session = SandboxSession(pool=pool) if pool else SandboxSession(client=engine, **self.options(image))
        self.session.open()

    @staticmethod
    def options(image: str) -> dict[str, Any]:
        container = {"command": "sleep infinity", "network_disabled": True, "stop_signal": "SIGKILL"}
        return {"image": image, "lang": "python", "skip_environment_setup": True, "runtime_configs": container}

    @classmethod
    @contextlib.contextmanager
    def pool(cls, image: str) -> Iterator[object]:
        """It hands out containers that were used before, as it does by default."""
        config = PoolConfig(min_pool_size=POOL_SIZE, max_pool_size=POOL_SIZE, health_check_interval=3600)
        with create_pool_manager(backend="docker", config=config, client=engine, **cls.options(image)) as pool:
            while pool.get_stats()["total_size"] < POOL_SIZE:
                time.sleep(0.1)
            yield pool

    @override
    def run(self, command: str) -> str:
        return str(self.session.execute_command(f"sh -c {shlex.quote(command)}").stdout)

    @override
    def read(self, path: str) -> str:
        with tempfile.NamedTemporaryFile() as copy:
            self.session.copy_from_runtime(f"{self.root}/{path}", copy.name)
            return Path(copy.name).read_text()

    @override
    def write(self, path: str, text: str) -> None:
        self.run(f"printf %s {shlex.quote(text)} > {self.root}/{path}")

    @override
    def edit(self, path: str, old: str, new: str) -> None:
        self.run(f"sed -i s/{old}/{new}/ {self.root}/{path}")

    @override
    def upload(self, folder: Path, path: str) -> None:
        self.session.copy_to_runtime(str(folder), f"{self.root}/{path}")

    @override
    def close(self) -> None:
        self.session.close()
