"""Real runs of `create_deep_agent`, with a scripted model."""

import asyncio
from collections.abc import Callable
from typing import Any, override

import pytest
from deepagents import FilesystemPermission, create_deep_agent
from deepagents.backends import CompositeBackend, StateBackend, StoreBackend
from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
from support import ScriptedModel, Turn, results, script, shell, thread, until

from fumehood import Fumehood, FumehoodError, RoutedBackend, Sandbox, SandboxBackend

MODEL = ScriptedModel()
FIX_A_BUG: list[Turn] = [
    [("write_file", {"file_path": "/workspace/src/add.py", "content": "print(40 - 2)\n"})],
    [("glob", {"pattern": "*.py"}), ("grep", {"pattern": "40 - 2"}), ("ls", {"path": "/workspace/src"})],
    [("read_file", {"file_path": "/workspace/src/add.py"})],
    [("edit_file", {"file_path": "/workspace/src/add.py", "old_string": "-", "new_string": "+"})],
    [("execute", {"command": "python src/add.py", "timeout": 30})],
    [("delete", {"file_path": "/workspace/src"})],
    shell("ls | wc -l"),
]


def memories(store: InMemoryStore) -> StoreBackend:
    return StoreBackend(store=store, namespace=lambda _: ("memories",))


@pytest.mark.parametrize("mode", ["invoke", "ainvoke"])
@pytest.mark.parametrize("layout", ["default", "route"])
def test_an_agent_fixes_a_bug(box: Sandbox, mode: str, layout: str) -> None:
    sandbox = SandboxBackend(box)
    backend = sandbox if layout == "default" else RoutedBackend(StateBackend(), {"/workspace/": sandbox})
    agent = create_deep_agent(MODEL, backend=backend, system_prompt=backend.system_prompt)
    task = script(*FIX_A_BUG)
    state = agent.invoke(task) if mode == "invoke" else asyncio.run(agent.ainvoke(task))
    wrote, globbed, grepped, listed, read, edited, ran, deleted, left = results(state)
    for result in [wrote, globbed, grepped, listed, edited]:
        assert "/workspace/src/add.py" in result
        assert "Error" not in result
    assert "print(40 - 2)" in read
    assert "42\n" in ran
    assert "Error" not in deleted
    assert "0\n" in left.splitlines(keepends=True)


def test_each_thread_and_user_has_a_sandbox_of_its_own(hood: Fumehood) -> None:
    backend = SandboxBackend(hood, setup=lambda box, config: box.write({"log": config["configurable"]["thread_id"]}))
    agent = create_deep_agent(MODEL, backend=backend)
    configs = [thread("one"), thread("two"), thread("one", user_id="al"), thread("one")]
    for index, config in enumerate(configs):
        agent.invoke(script(shell(f"printf {index} >> log")), config)
    boxes = [backend.sandbox_for(config) for config in configs[:3]]
    assert [box.read("log") for box in boxes] == [b"one03", b"two1", b"one2"]
    for box in boxes:
        box.destroy()


class CrashOnce(AgentMiddleware):
    """Fails after the tool has acted and before its result is saved."""

    crashed = False

    @override
    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolMessage | Command[Any]]
    ) -> ToolMessage | Command[Any]:
        result = handler(request)
        if not self.crashed:
            self.crashed = True
            raise ConnectionError
        return result


@pytest.mark.parametrize(
    "turn",
    [
        shell("printf x >> log"),
        [("edit_file", {"file_path": "/workspace/log", "old_string": "-", "new_string": "-x"})],
        [("twice", {})],
    ],
    ids=["a command", "an edit", "a tool that makes one call twice"],
)
def test_a_resumed_run_does_not_act_again(box: Sandbox, turn: Turn) -> None:
    box.write({"log": "-"})
    backend = SandboxBackend(box)

    @tool
    def twice() -> str:
        """Runs one command twice."""
        return backend.execute("printf x >> log").output + backend.execute("printf x >> log").output

    agent = create_deep_agent(MODEL, [twice], backend=backend, middleware=[CrashOnce()], checkpointer=InMemorySaver())
    with pytest.raises(ConnectionError):
        agent.invoke(script(turn), thread("t"), durability="sync")
    assert "Error" not in results(agent.invoke(None, thread("t")))[0]
    assert box.read("log") == (b"-xx" if turn[0][0] == "twice" else b"-x")


def test_a_reused_id_and_a_rewound_run_act_again(box: Sandbox) -> None:
    agent = create_deep_agent(MODEL, backend=SandboxBackend(box), checkpointer=InMemorySaver())
    agent.invoke(script(shell("printf x >> log"), shell("printf x >> log")), thread("t"))
    assert box.read("log") == b"xx"
    before_last = next(state for state in agent.get_state_history(thread("t")) if state.next == ("tools",))
    agent.invoke(None, before_last.config)
    assert box.read("log") == b"xxx"


async def test_cancelling_a_run_kills_its_command(box: Sandbox) -> None:
    agent = create_deep_agent(MODEL, backend=SandboxBackend(box))
    run = asyncio.create_task(agent.ainvoke(script(shell("sleep 4321"))))
    await box.aexec("until pgrep -x sleep; do :; done")
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run
    await asyncio.to_thread(until, lambda: box.exec("pgrep -x sleep").exit_code == 1)


@pytest.mark.parametrize("place", ["state", "store", "state, beside a route", "state, under a stock composite"])
def test_a_large_result_stays_outside_the_box(box: Sandbox, place: str) -> None:
    store = InMemoryStore()
    sandbox = SandboxBackend(box, offloads=memories(store) if place == "store" else None)
    backend: CompositeBackend = {
        "state, beside a route": RoutedBackend(memories(InMemoryStore()), {"/workspace": sandbox}),
        "state, under a stock composite": CompositeBackend(sandbox, {}, artifacts_root=sandbox.artifacts_root),
    }.get(place, sandbox)
    saved = "/artifacts/large_tool_results/call_0"
    read: Turn = [("read_file", {"file_path": saved, "offset": 20_000, "limit": 3})]
    state = create_deep_agent(MODEL, backend=backend).invoke(script(shell("seq 100000 140000"), read))
    notice, lines = results(state)
    assert saved in notice
    assert "120000" in lines
    assert (len(state.get("files", {})), len(store.search(("memories",)))) == ((0, 1) if place == "store" else (1, 0))
    assert box.exec("grep -rl 120000 /workspace /tmp ~").exit_code == 1


def test_as_a_route_the_shell_and_the_tools_agree_and_memories_stay_outside(box: Sandbox) -> None:
    store = InMemoryStore()
    backend = RoutedBackend(StateBackend(), {"/workspace/": SandboxBackend(box), "/memories": memories(store)})
    assert "Only the file tools can reach /memories/, /artifacts/." in backend.system_prompt
    names = ["/workspace/a.md", "/tmp/b.md", "/memories/c.md", "/d.md"]
    state = create_deep_agent(MODEL, backend=backend).invoke(
        script(
            [("write_file", {"file_path": name, "content": "hello"}) for name in names],
            shell(f"ls {' '.join(names)} 2>/dev/null"),
            [("glob", {"pattern": pattern}) for pattern in ["*.md", "/tmp/*.md"]],
            [("grep", {"pattern": "hello", "path": "/tmp"})],
            [("delete", {"file_path": path}) for path in ["/memories", "/"]],
        )
    )
    in_shell, everywhere, in_tmp, grepped, *deletions = results(state)[len(names) :]
    found = [[name for name in names if name in text] for text in [in_shell, everywhere, in_tmp, grepped]]
    assert found == [names[:2], [names[0], *names[2:]], ["/tmp/b.md"], ["/tmp/b.md"]]
    assert all("cannot be deleted" in deletion for deletion in deletions)
    assert [item.key for item in store.search(("memories",))] == ["/c.md"]
    assert list(state["files"]) == ["/d.md"]


def test_permissions_hold_for_other_routes_and_are_refused_for_the_sandbox(box: Sandbox) -> None:
    routes = {"/workspace/": SandboxBackend(box), "/memories/": memories(InMemoryStore())}
    backend = RoutedBackend(StateBackend(), routes)
    agent = create_deep_agent(
        MODEL, backend=backend, permissions=[FilesystemPermission(["write"], ["/memories/**"], "deny")]
    )
    state = agent.invoke(script([("write_file", {"file_path": "/memories/a", "content": ""})]))
    assert "permission denied" in results(state)[0]
    with pytest.raises(NotImplementedError):
        create_deep_agent(
            MODEL, backend=backend, permissions=[FilesystemPermission(["write"], ["/workspace/**"], "deny")]
        )


def test_a_layout_that_cannot_work_is_refused(box: Sandbox) -> None:
    sandbox = SandboxBackend(box)
    with pytest.raises(FumehoodError, match="Route it as /workspace/"):
        RoutedBackend(StateBackend(), {"/sandbox/": sandbox})
    with pytest.raises(FumehoodError, match="has 2"):
        RoutedBackend(sandbox, {"/workspace/": SandboxBackend(box)})
    with pytest.raises(FumehoodError, match="one folder"):
        RoutedBackend(sandbox, {"/a": StateBackend(), "/a/": StateBackend()})
