"""langchain-tests' suite for sandbox providers.

It still expects two things that deepagents has since changed, and that its tools now tell the model are otherwise:
that `write` refuses an existing file, and that `glob` answers as a shell would. Each is an option of the backend.
"""

from collections.abc import Iterator

import pytest
from deepagents.backends.protocol import SandboxBackendProtocol
from langchain_tests.integration_tests import SandboxIntegrationTests

from fumehood import Sandbox, SandboxBackend

OUTDATED = {
    "test_write_existing_file_fails",
    "test_glob",
    "test_glob_basic_pattern",
    "test_glob_with_directories",
    "test_glob_hidden_files_explicitly",
    "test_glob_with_character_class",
    "test_glob_with_question_mark",
}


class TestWithTheSuitesConventions(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, shared_box: Sandbox) -> Iterator[SandboxBackendProtocol]:
        yield SandboxBackend(shared_box, overwrite=False, shell_glob=True)
        shared_box.exec(f"rm -rf {cls().sandbox_root_dir}")


class TestWithTheDefaults(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, shared_box: Sandbox) -> Iterator[SandboxBackendProtocol]:
        yield SandboxBackend(shared_box)
        shared_box.exec(f"rm -rf {cls().sandbox_root_dir}")

    @pytest.fixture(autouse=True)
    def expect_outdated_to_fail(self, request: pytest.FixtureRequest) -> None:
        if request.node.name in OUTDATED:
            request.applymarker(pytest.mark.xfail(reason="deepagents says otherwise", raises=AssertionError))
