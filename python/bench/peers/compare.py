"""The Python half of test/bench/peers.ts. It prints one line of JSON for each row: its name, and each side's median."""

import contextlib
import json
import os
import re
import secrets
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sides import POOL_SIZE, Bare, Box, DeepagentsDocker, Host, LlmSandbox, Ours, SweRex, engine

from fumehood import Fumehood

type Start = Callable[[], Box]
type Timer = Callable[[], contextlib.AbstractContextManager[None]]

FILES = 10_000
BURST = 20
settings = json.loads(sys.argv[1])


def is_wanted(name: str) -> bool:
    return bool(re.search(settings["only"], f"Peers: {name}", re.IGNORECASE))


def row[Side](
    name: str, sides: Mapping[str, Side], one_round: Callable[[Side, Timer], None], turns: int, each: int = 1
) -> None:
    """The sides take turns. A round makes fresh data, times one step and checks what came of it."""
    if not is_wanted(name):
        return
    times: dict[str, list[float]] = {side: [] for side in sides}

    @contextlib.contextmanager
    def timer() -> Iterator[None]:
        start = time.perf_counter()
        yield
        times[side].append((time.perf_counter() - start) * 1000)

    for turn in range(turns):
        for side in list(sides)[:: -1 if turn % 2 else 1]:
            for _ in range(each):
                one_round(sides[side], timer)
    report(name, {side: statistics.median(each_time) for side, each_time in times.items()})


def report(name: str, figures: Mapping[str, float]) -> None:
    print(json.dumps([name, figures]), flush=True)


def text(lines: int = 50) -> str:
    return "\n".join(secrets.token_hex(24) for _ in range(lines))


def command(box: Box, timer: Timer) -> None:
    word = text(1)
    with timer():
        output = box.run(f"echo {word}")
    assert output == f"{word}\n"


def command_after_a_pause(box: Box, timer: Timer) -> None:
    """As an agent's are, with a model's turn between them."""
    time.sleep(0.05)
    command(box, timer)


def read(box: Box, timer: Timer) -> None:
    path, content = text(1), text()
    box.write(path, content)
    with timer():
        found = box.read(path)
    assert found == content


def write(box: Box, timer: Timer) -> None:
    path, content = text(1), text()
    with timer():
        box.write(path, content)
    assert box.read(path) == content


def edit(box: Box, timer: Timer) -> None:
    path, content = text(1), text()
    box.write(path, content)
    old = content.splitlines()[10]
    with timer():
        box.edit(path, old, "changed")
    assert box.read(path) == content.replace(old, "changed")


def warm_up(box: Box) -> None:
    """A server's first calls are its slowest, and most so where code is compiled as it runs."""
    until = time.monotonic() + 5
    while time.monotonic() < until:
        for one_round in [command, read, edit]:
            one_round(box, contextlib.nullcontext)


def calls(starts: Mapping[str, Start]) -> None:
    with contextlib.ExitStack() as stack:
        boxes = {side: stack.enter_context(contextlib.closing(start())) for side, start in starts.items()}
        for box in boxes.values():
            warm_up(box)
        row("a command, back to back", boxes, command, turns=6, each=10)
        row("a command, after a pause", boxes, command_after_a_pause, turns=6, each=5)
        for name, one_round in {"read": read, "write": write, "edit": edit}.items():
            row(name, boxes, one_round, turns=6, each=10)

        tree, needle = Path(stack.enter_context(tempfile.TemporaryDirectory())), text(1)
        for index in range(FILES):
            file = tree / f"package{index % 20}/module{index % 500}/file{index}.py"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text(20) + ("" if index % 100 else f"\n{needle}"))

        def upload(box: Box, timer: Timer) -> None:
            path = text(1)
            os.sync()
            with timer():
                box.upload(tree, path)
            assert box.run(f"find {box.root}/{path} -type f | wc -l") == f"{FILES}\n"

        def search(box: Box, timer: Timer) -> None:
            with timer():
                matches = box.search("searched", needle)
            assert matches == FILES / 100

        row("upload 10,000 files", boxes, upload, turns=3)
        if is_wanted("search in 10,000 files"):
            for box in boxes.values():
                box.upload(tree, "searched")
            os.sync()
            row("search in 10,000 files", boxes, search, turns=5, each=3)


def first_result(start: Start) -> Box:
    box = start()
    assert box.run("echo ready") == "ready\n"
    return box


def until_quiet() -> None:
    """So that no side is timed while a pool fills, or the engine clears up after another."""

    def idle_ticks() -> int:
        return int(Path("/proc/stat").read_text().split()[4])

    for _ in range(300):
        before = idle_ticks()
        time.sleep(0.3)
        if idle_ticks() - before >= 0.8 * 30 * (os.cpu_count() or 1):
            return


def starts_of(count: int) -> Callable[[Start, Timer], None]:
    def one_round(start: Start, timer: Timer) -> None:
        until_quiet()
        with ThreadPoolExecutor(count) as threads:
            with timer():
                boxes = list(threads.map(first_result, [start] * count))
            list(threads.map(lambda box: box.close(), boxes))

    return one_round


def memory(starts: Mapping[str, Start]) -> None:
    """What a container's processes have written, and on the host the processes that the library runs for it."""
    name = "an idle sandbox's private memory, MB"
    if not is_wanted(name):
        return

    def processes() -> set[Path]:
        return set(Path("/proc").glob("[0-9]*"))

    def private_mb(process: Path) -> float:
        # Every container has one of these.
        with contextlib.suppress(OSError, StopIteration):
            if "containerd-shim" not in (process / "comm").read_text():
                rollup = (process / "smaps_rollup").read_text()
                return int(next(re.finditer(r"Private_Dirty:\s*(\d+)", rollup))[1]) * 1024 / 1e6
        return 0

    with contextlib.ExitStack() as stack:
        added = {}
        for side, start in starts.items():
            before = processes()
            stack.enter_context(contextlib.closing(first_result(start)))
            until_quiet()
            added[side] = processes() - before
        time.sleep(12)
        report(name, {side: sum(map(private_mb, each)) for side, each in added.items()})


def main() -> None:
    image = settings["image"]
    network = engine.networks.create("ports").name
    launcher = Path(settings["scratch"], "swerex-remote")
    launcher.write_text('#!/bin/sh\nPYTHONPATH=/opt/rex exec python -m swerex.server "$@"\n')
    launcher.chmod(0o755)
    cold_hood = Fumehood(**settings["cold"])
    cold: dict[str, Start] = {
        "Fumehood": lambda: Ours(cold_hood),
        "SWE-ReX": lambda: SweRex(image, launcher, network),
        "llm-sandbox": lambda: LlmSandbox(image),
        "deepagents-docker": lambda: DeepagentsDocker(image),
        "floor": lambda: Bare(image),
    }
    calls(cold | {"floor": Host})
    memory(cold)
    row("first result, with no pool", cold, starts_of(1), turns=5)
    row(f"a burst of {BURST}, with no pool", cold, starts_of(BURST), turns=1)
    single, burst = (f"{what}, with a pool of {POOL_SIZE}" for what in ["first result", f"a burst of {BURST}"])
    if not is_wanted(single) and not is_wanted(burst):
        return
    warm_hood = Fumehood(**settings["warm"])
    with LlmSandbox.pool(image) as pool:
        warm: dict[str, Start] = {
            "Fumehood": lambda: Ours(warm_hood),
            "llm-sandbox": lambda: LlmSandbox(image, pool),
            "floor": Host,
        }
        row(single, warm, starts_of(1), turns=9)
        row(burst, warm, starts_of(BURST), turns=3)


if __name__ == "__main__":
    main()
