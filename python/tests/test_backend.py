import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from deepagents.backends import FilesystemBackend
from deepagents.backends.protocol import FileDownloadResponse, GlobResult, WriteResult
from langchain_core.runnables import RunnableConfig
from support import thread

from fumehood import Fumehood, FumehoodError, Sandbox, SandboxBackend


def paths(result: GlobResult) -> list[str]:
    assert result.matches is not None, result.error
    return sorted(match["path"] for match in result.matches)


def test_a_command_has_its_output_in_order_and_its_exit_code(box: Sandbox) -> None:
    run = SandboxBackend(box).execute("echo a; echo b >&2; echo c; exit 3")
    assert (run.output, run.exit_code, run.truncated) == ("a\nb\nc\n", 3, False)


@pytest.mark.parametrize(("default", "given"), [(3, None), (3, 0), (60, 3)])
def test_a_timeout_is_told_and_is_no_exit_code(box: Sandbox, default: float, given: int | None) -> None:
    run = SandboxBackend(box, timeout=default).execute("echo early; sleep 20", timeout=given)
    assert run.exit_code is None
    assert run.output.startswith("early\n\n[")


def test_write_replaces_and_keeps_text_as_text(box: Sandbox) -> None:
    backend = SandboxBackend(box)
    backend.write("/workspace/a.png", "first")
    assert backend.write("/workspace/a.png", "aGk=") == WriteResult(path="/workspace/a.png")
    assert box.read("a.png") == b"aGk="


def test_glob_finds_what_deepagents_own_backend_finds(box: Sandbox, tmp_path_factory: pytest.TempPathFactory) -> None:
    files = [(f"/workspace/{name}", b"x") for name in ["a.py", "b.md", "src/b.py", "src/dir.py/c.py", "src/é: x.yml"]]
    ours, theirs = SandboxBackend(box), FilesystemBackend(tmp_path_factory.mktemp("root"), virtual_mode=True)
    for backend in [ours, theirs]:
        backend.upload_files(files)
    for pattern in ["*.py", "/*.py", "src/*.py", "src/**", "**/*.py", "*.{md,yml}", "[!a].py", "*", "none"]:
        assert paths(ours.glob(pattern, "/workspace")) == paths(theirs.glob(pattern, "/workspace")), pattern


def test_a_search_with_no_path_means_the_workspace(box: Sandbox) -> None:
    box.write({"a.py": "Needle", "sub/b.py": "needle", "/tmp/c.py": "needle"})
    backend = SandboxBackend(box)
    assert paths(backend.glob("*.py")) == ["/workspace/a.py", "/workspace/sub/b.py"]
    assert paths(backend.glob("/workspace/*.py")) == ["/workspace/a.py"]
    assert backend.grep("needle").matches == [{"path": "/workspace/sub/b.py", "line": 1, "text": "needle"}]
    capped = backend.grep("needle", ignore_case=True, max_count=1)
    assert (len(capped.matches or []), capped.truncated) == (1, True)


def test_read_says_which_lines_it_gave(box: Sandbox) -> None:
    box.write({"a.txt": "1\n2\n3\n4\n"})
    backend = SandboxBackend(box)
    page = backend.read("/workspace/a.txt", offset=1, limit=2)
    assert page.file_data == {"content": "2\n3", "encoding": "utf-8"}
    assert (page.start_line, page.end_line, page.next_offset, page.total_lines) == (2, 3, 3, 4)
    assert backend.read("/workspace/a.txt", offset=-5, limit=1).start_line == 1
    assert backend.read("/workspace/a.txt", limit=0).no_lines_requested


def test_bad_input_is_a_result_that_names_the_cause(box: Sandbox) -> None:
    backend = SandboxBackend(box)
    assert "/workspace" in str(backend.write("/etc/a", "x").error)
    assert "not found" in str(backend.delete("/workspace/none").error)
    assert "NUL" in str(backend.read("/workspace/a\0").error)
    assert "invalid" in str(backend.glob("[").error)
    assert "NUL" in backend.execute("echo \0").output
    assert backend.write("/workspace/half", "\ud800").error is None


def test_each_file_of_a_transfer_has_its_own_outcome(box: Sandbox) -> None:
    backend = SandboxBackend(box)
    names = ["relative", "/workspace/a &?#%é", "/etc/a", "/workspace"]
    relative, good, outside, folder = (each.error for each in backend.upload_files([(name, b"\0") for name in names]))
    assert (relative, good, folder) == ("invalid_path", None, "is_directory")
    assert "writable folders" in str(outside)
    assert backend.download_files(names[1:3]) == [
        FileDownloadResponse(names[1], b"\0"),
        FileDownloadResponse(names[2], error="file_not_found"),
    ]


def test_a_failure_of_ours_never_looks_like_an_answer(hood: Fumehood) -> None:
    box = hood.sandbox()
    box.destroy()
    codes: list[str] = []
    backend = SandboxBackend(box, on_infrastructure_error=lambda error, _: codes.append(error.code))
    assert backend.execute("true").exit_code is None
    assert backend.ls("/workspace").error
    assert backend.grep("a").error
    assert backend.download_files(["/workspace/a"])[0].error not in {None, "file_not_found"}
    assert backend.upload_files([("/workspace/a", b"")])[0].error
    assert codes == ["sandbox_not_found"] * 5


def test_the_handler_can_end_the_run_and_is_not_told_of_the_models_mistakes(box: Sandbox, hood: Fumehood) -> None:
    def end(error: FumehoodError, _: RunnableConfig) -> None:
        raise error

    assert SandboxBackend(box, on_infrastructure_error=end).read("/workspace/none").error
    with hood.sandbox() as gone:
        pass
    with pytest.raises(FumehoodError):
        SandboxBackend(gone, on_infrastructure_error=end).execute("true")


def test_with_no_thread_it_says_what_to_pass(hood: Fumehood) -> None:
    assert "thread_id" in SandboxBackend(hood).execute("true").output


def test_options_are_checked(box: Sandbox, hood: Fumehood) -> None:
    with pytest.raises(TypeError, match="timeout_ms"):
        SandboxBackend(hood, timeout_ms=5)  # type: ignore[call-arg]
    with pytest.raises(FumehoodError, match=r"hood\.sandbox"):
        SandboxBackend(box, env={"A": "b"})


def test_a_thread_has_the_name_that_javascript_gives_it(hood: Fumehood) -> None:
    backend = SandboxBackend(hood)
    assert backend.sandbox_for(thread("a:b (é)")).name == "thread:a%3Ab%20(%C3%A9)"
    assert backend.sandbox_for(thread("t", user_id=7)).name == "thread:7:t"
    assert backend.sandbox_for(thread("t", user_id=7, langgraph_auth_user={"identity": "al"})).name == "thread:al:t"


def test_setup_runs_once_for_a_sandbox_and_again_if_it_fails(hood: Fumehood) -> None:
    tries: list[str] = []

    def setup(box: Sandbox, _: RunnableConfig) -> None:
        tries.append(box.id)
        box.read("missing") if len(tries) == 1 else box.write({"ready": "yes"})

    backend = SandboxBackend(hood, name="prepared", setup=setup, workdir="/project", env={"A": "b"})
    assert "setup failed" in str(backend.download_files(["/project/a"])[0].error)
    with ThreadPoolExecutor(8) as pool:
        assert {run.output for run in pool.map(backend.execute, ["cat ready; echo $A $PWD"] * 8)} == {"yesb /project\n"}
    assert paths(SandboxBackend(hood, name="prepared", setup=setup).glob("*")) == ["/project/ready"]
    assert len(tries) == 2

    backend.sandbox_for().destroy()
    assert backend.execute("cat ready").output == "yes"
    assert len(set(tries)) == 2
    backend.sandbox_for().destroy()


async def test_an_asynchronous_setup_runs_on_the_callers_loop_and_outlives_a_cancel(hood: Fumehood) -> None:
    began, go_on = asyncio.Event(), asyncio.Event()

    async def setup(box: Sandbox, _: RunnableConfig) -> None:
        began.set()
        await go_on.wait()
        await box.aexec("echo once >> ready")

    backend = SandboxBackend(hood, name="awaited", setup=setup)
    first, second = (asyncio.create_task(backend.aexecute("cat ready")) for _ in range(2))
    await began.wait()
    first.cancel()
    go_on.set()
    assert (await second).output == "once\n"
    await (await backend.asandbox_for()).adestroy()


def test_fresh_replaces_an_old_sandbox_once(hood: Fumehood) -> None:
    old = hood.sandbox("renewed")
    backend = SandboxBackend(hood, name="renewed", fresh=True)
    assert old.id != backend.sandbox_for().id == backend.sandbox_for().id
