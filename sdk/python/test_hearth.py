"""What is particular to Python, against the real binary. ../conformance covers the behaviour that all SDKs share."""

import asyncio
import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from hearth import Hearth, HearthError, Tool, iterate_async, text_tokens
from hearth_api import models

TOKEN = "python-test-token"


@contextmanager
def start_program(variable: str, *args: str) -> Iterator[str]:
    """Run the program that an environment variable names, and yield its URL. It exits when its stdin closes."""
    with subprocess.Popen([os.environ[variable], *args], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        yield json.loads(process.stdout.readline())["url"]


@pytest.fixture(scope="module")
def client() -> Iterator[Hearth]:
    flags = ["--addr=127.0.0.1:0", f"--token={TOKEN}", "--model=mock", "--exit-with-stdin"]
    with (
        start_program("HEARTH_TEST_MOCK") as engine_url,
        start_program("HEARTH_TEST_BIN", f"--engine-url={engine_url}", *flags) as url,
    ):
        yield Hearth(url, TOKEN)


def test_async_tools_share_one_background_loop(client: Hearth) -> None:
    loops: list[asyncio.AbstractEventLoop] = []

    async def record_loop() -> int:
        loops.append(asyncio.get_running_loop())
        return len(loops)

    async def run_blocking_turn() -> str:  # as in a notebook, whose thread already runs a loop
        return "".join(text_tokens(session.run("call record {}")))

    session = client.get_or_create_session("background", tools=[Tool("record", "", record_loop)])
    assert "".join(text_tokens(session.run("call record {}"))) == "Result: 1"
    assert asyncio.run(run_blocking_turn()) == "Result: 2"
    assert loops[0] is loops[1]


def test_iterate_async_runs_tools_and_approvers_on_the_callers_loop(client: Hearth) -> None:
    async def run_turns() -> None:
        caller_loop = asyncio.get_running_loop()
        decisions = [True, False]

        async def is_caller_loop() -> bool:
            return asyncio.get_running_loop() is caller_loop

        async def approve_call(_call: models.FunctionCallEvent) -> bool:
            return await is_caller_loop() and decisions.pop(0)

        async def read_text(message: str) -> str:
            return "".join([token async for token in iterate_async(text_tokens(session.run(message)))])

        tools = [Tool("check", "", is_caller_loop, needs_approval=True)]
        session = await asyncio.to_thread(client.get_or_create_session, "caller", tools=tools, approve=approve_call)
        assert await read_text("call check {}") == "Result: true"
        assert "denied" in await read_text("call check {}")
        with pytest.raises(HearthError, match="engine_failed"):
            await read_text("fail")

    asyncio.run(run_turns())


def test_cancelling_the_reader_cancels_its_tool_and_leaves_the_call_open(client: Hearth) -> None:
    async def cancel_reader() -> None:
        started, cancelled = asyncio.Event(), asyncio.Event()

        async def block_forever() -> None:
            started.set()
            try:
                await asyncio.Future()
            finally:
                cancelled.set()

        async def read_events() -> None:
            async for _ in iterate_async(session.run("call block {}")):
                pass

        session = client.get_or_create_session("cancel", tools=[Tool("block", "", block_forever)])
        reader = asyncio.create_task(read_events())
        await started.wait()
        reader.cancel()
        await cancelled.wait()
        turn = session.get().active_turn
        assert isinstance(turn, models.Turn)
        assert [call.name for call in turn.pending_calls] == ["block"]

    asyncio.run(asyncio.wait_for(cancel_reader(), timeout=30))


@pytest.mark.parametrize("result", [object(), float("nan"), "\ud800"])
def test_a_result_that_is_not_json_is_a_tool_error(client: Hearth, result: object) -> None:
    events = client.run_single_turn("call get {}", [Tool("get", "", lambda: result)])
    assert [event.is_error for event in events if isinstance(event, models.FunctionResponseEvent)] == [True]


def test_a_call_that_was_cancelled_while_the_reader_was_busy_does_not_run(client: Hearth) -> None:
    runs: list[str] = []
    session = client.get_or_create_session("stale", tools=[Tool("pay", "", lambda: runs.append("pay"))])
    for event in session.run("call pay {}"):
        if isinstance(event, models.TurnStartedEvent):
            turn_id = event.turn_id
        if isinstance(event, models.FunctionCallEvent):
            client.get_or_create_session("stale").cancel(turn_id)
    assert isinstance(event, models.TurnFinishedEvent)
    assert (event.status, runs) == (models.Outcome.CANCELLED, [])
