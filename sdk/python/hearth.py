"""Sessions, streams and tools for Hearth, over the client that openapi-python-client generates as hearth_api.

This module is one file so that a project can also vendor it.
"""

import asyncio
import contextvars
import functools
import inspect
import json
import queue
import threading
import time
import uuid
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, cast, get_args, get_type_hints
from urllib.parse import quote

import httpx
from httpx_sse import EventSource

from hearth_api import AuthenticatedClient, models
from hearth_api.api.owners import create_token, delete_owner, list_tokens, revoke_token
from hearth_api.api.server import list_agents
from hearth_api.api.sessions import (
    clear_all_sessions,
    close_session,
    get_session,
    list_sessions,
    put_draft,
    update_session,
)
from hearth_api.api.turns import cancel_turn, get_turn, get_turn_trace, post_tool_results, preview_prompt
from hearth_api.types import UNSET, Unset

Event = (
    models.TurnStartedEvent
    | models.ProgressEvent
    | models.TextMessageEvent
    | models.ReasoningEvent
    | models.FunctionCallEvent
    | models.FunctionResponseEvent
    | models.CompactedEvent
    | models.WarningEvent
    | models.TurnFinishedEvent
)
Events = Generator[Event]
Approver = Callable[[models.FunctionCallEvent], bool | Awaitable[bool]]

_EVENT_CLASSES: dict[str, type[Event]] = {
    event_type.value: event_class
    for event_class in get_args(Event)
    for event_type in get_type_hints(event_class, localns=vars(models))["type_"]
}
_RETRY_DELAYS = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, *[2] * 14)  # seconds; their sum spans a restart of the server
_IDLE_TIMEOUT = 20  # seconds; the server writes a comment every 5


class HearthError(Exception):
    """An error response or, with status 0, a failed turn. `code` is empty if the response is not from Hearth."""

    def __init__(self, status: int, code: str, detail: str, problem: models.Problem | None = None) -> None:
        super().__init__(f"{detail} ({code})" if code else detail)
        self.status, self.code, self.detail, self.problem = status, code, detail, problem


@dataclass(frozen=True)
class Tool:
    """A function or coroutine function that gets the model's arguments as keywords.

    The model sees its result, or the message of its exception.
    """

    name: str
    description: str
    run: Callable[..., Any]
    parameters: dict[str, Any] = field(default_factory=lambda: {"type": "object"})
    needs_approval: bool = False

    def build_declaration(self) -> models.Tool:
        parameters = models.JsonObject.from_dict(self.parameters)
        return models.Tool(
            name=self.name, description=self.description, parameters=parameters, needs_approval=self.needs_approval
        )


class Hearth:
    """One server. Pass `api` as the client of any generated call; an error response raises HearthError there too."""

    def __init__(self, url: str, token: str, transport: httpx.BaseTransport | None = None) -> None:
        # An explicit transport also keeps conversations away from any HTTP_PROXY.
        args = {"transport": transport or httpx.HTTPTransport(), "event_hooks": {"response": [_raise_for_status]}}
        self.api = AuthenticatedClient(base_url=url, token=(token or "").strip() or "none", httpx_args=args)

    def get_or_create_session(
        self,
        session_id: str,
        instructions: str | Unset = UNSET,
        tools: Sequence[Tool] = (),
        approve: Approver | None = None,
        history: list[models.Content] | Unset = UNSET,
        *,
        agent: str | Unset = UNSET,
        title: str | Unset = UNSET,
        metadata: dict[str, Any] | Unset = UNSET,
    ) -> Session:
        """Open a session and prefill its KV cache. Without `approve`, calls that need approval are denied.

        `agent` is that of a new session. `metadata` is the app's own, and the model never sees it.
        """
        declarations = [tool.build_declaration() for tool in tools] or UNSET
        body = models.SessionRequest(
            instructions=instructions,
            tools=declarations,
            history=history,
            agent=agent,
            title=title,
            metadata=_build_json_object(metadata),
        )
        return self.import_session(session_id, json.dumps(body.to_dict(), ensure_ascii=False), tools, approve)

    def import_session(
        self, session_id: str, document: str | bytes, tools: Sequence[Tool] = (), approve: Approver | None = None
    ) -> Session:
        """Create a session from a document of `Session.export`. It declares the tools; `tools` has their functions."""
        path = _build_session_path(session_id)
        if not document.strip():  # the server would create an empty session
            raise HearthError(400, "invalid_request", "The document to import is empty.")
        response = self.api.get_httpx_client().put(path, content=document, headers={"Content-Type": "application/json"})
        return Session(self, session_id, response.status_code == 201, _CallDispatcher(self.api, tools, approve))

    def run_single_turn(
        self, text: str, tools: Sequence[Tool] = (), approve: Approver | None = None, **fields: Any
    ) -> Events:
        """Run one turn that stores nothing; `fields` go to SingleTurnRequest. A dropped connection is an error."""
        body = models.SingleTurnRequest(text=text, tools=[tool.build_declaration() for tool in tools], **fields)
        events = self._read_events(self._build_request("POST", "/single-turn", json=body.to_dict()))
        return _CallDispatcher(self.api, tools, approve, is_ephemeral=True).answer_calls(events, is_owner=True)

    def generate(self, contents: list[models.Content], **fields: Any) -> Events:
        """Make one model call; `fields` go to GenerateRequest. Calls are reported, never run."""
        body = models.GenerateRequest(contents=contents, **fields)
        return self._read_events(self._build_request("POST", "/generate", json=body.to_dict()))

    def list_sessions(self, query: str | Unset = UNSET) -> Iterator[models.SessionSummary]:
        """Yield the sessions, most recently used first; with `query`, those whose title or messages match that text."""
        page_token: str | Unset = UNSET
        while True:
            page = cast(models.SessionList, list_sessions.sync(client=self.api, q=query, page_token=page_token))
            yield from page.sessions
            if not (page_token := page.next_page_token):
                return

    def list_agents(self) -> list[models.Agent]:
        """Return the agents that the token may use."""
        return cast(models.AgentList, list_agents.sync(client=self.api)).agents

    def delete_session(self, session_id: str) -> None:
        """Return once the session and all its state are gone."""
        self.api.get_httpx_client().delete(_build_session_path(session_id))

    def clear_all_sessions(self) -> None:
        """Delete every session of the token's owner."""
        clear_all_sessions.sync_detailed(client=self.api)

    def create_token(
        self, owner: str, *, agents: list[str] | Unset = UNSET, expires_in: int | Unset = UNSET
    ) -> models.IssuedToken:
        """With the main token, issue one that sees only the sessions of `owner`. `expires_in` is in seconds."""
        body = models.TokenRequest(owner=owner, agents=agents, expires_in=expires_in)
        return cast(models.IssuedToken, create_token.sync(client=self.api, body=body))

    def list_tokens(self, owner: str | Unset = UNSET) -> list[models.Token]:
        """Return the unexpired issued tokens, without their secrets."""
        return cast(models.TokenList, list_tokens.sync(client=self.api, owner=owner)).tokens

    def revoke_token(self, token_id: str) -> None:
        """Revoke a token and end its streams. The owner's sessions stay."""
        revoke_token.sync_detailed(token_id, client=self.api)

    def delete_owner(self, owner: str) -> None:
        """Return once the owner's tokens and sessions are gone."""
        delete_owner.sync_detailed(owner, client=self.api)

    def _build_request(self, method: str, path: str, **options: Any) -> httpx.Request:
        return self.api.get_httpx_client().build_request(method, path, timeout=_IDLE_TIMEOUT, **options)

    def _read_events(self, request: httpx.Request, resume: Callable[[str], httpx.Request] | None = None) -> Events:
        """Yield each event once. `resume` builds the request for the events after a cursor, and enables retries."""
        backoff = _Backoff(connected=request.method == "GET")
        cursor = ""
        while True:
            try:
                attempt = resume(cursor) if resume and cursor else request
                with closing(self.api.get_httpx_client().send(attempt, stream=True)) as response:
                    if response.status_code == 204:
                        return
                    for frame in EventSource(response).iter_sse():
                        if not frame.data:
                            continue  # a comment
                        cursor, backoff = frame.id, _Backoff(connected=True)
                        if frame.event not in _EVENT_CLASSES:
                            continue  # from a newer server
                        event = _EVENT_CLASSES[frame.event].from_dict(frame.json())
                        yield event
                        if isinstance(event, models.TurnFinishedEvent):
                            if not isinstance(event.error, Unset):
                                raise HearthError(0, event.error.code, event.error.detail)
                            return
                raise httpx.ReadError("The connection closed before the turn ended.")
            except (httpx.TransportError, HearthError) as error:
                if not resume:
                    raise
                backoff.wait_to_retry(error)


@dataclass(frozen=True)
class Session:
    """An open conversation. Once it is evicted or deleted, its turns raise session_not_found."""

    hearth: Hearth
    id: str
    created: bool
    _dispatcher: _CallDispatcher = field(repr=False)

    def run(self, text: str, **fields: Any) -> Events:
        """Send `text` when iterated. Leaving the loop leaves the turn running.

        `fields` go to TurnRequest: `options`, for example, or `replace_turn_id` to edit or regenerate a turn.
        """
        body = models.TurnRequest(text=text, must_exist=True, **fields).to_dict()
        headers = {"Idempotency-Key": str(uuid.uuid4())}
        request = self.hearth._build_request(
            "POST", f"{_build_session_path(self.id)}/turns", json=body, headers=headers
        )
        events = self.hearth._read_events(request, self._build_events_request)
        return self._dispatcher.answer_calls(events, is_owner=True)

    def rejoin(self, turn: models.Turn) -> Events:
        """Like `observe`, but answer the calls for which this session has the functions."""
        return self._dispatcher.answer_calls(self.observe(turn), is_owner=False)

    def observe(self, turn: models.Turn) -> Events:
        """Stream the `active_turn` of `get` and answer no call. The text so far arrives as one delta."""
        yield models.TurnStartedEvent(
            type_=models.TurnStartedEventType.TURN_STARTED,
            session_id=self.id,
            turn_id=turn.turn_id,
            session_created=turn.session_created,
        )
        yield from turn.warnings or ()
        if turn.text:
            yield models.TextMessageEvent(
                type_=models.TextMessageEventType.TEXT_MESSAGE, text=turn.text, is_partial=True
            )
        yield from turn.pending_calls
        yield from self.hearth._read_events(self._build_events_request(turn.cursor), self._build_events_request)

    def get(self) -> models.Session:
        """Read the history and the active turn as of one instant."""
        return cast(models.Session, get_session.sync(self.id, client=self.hearth.api))

    def update(self, *, title: str | Unset = UNSET, metadata: dict[str, Any] | Unset = UNSET) -> models.Session:
        """Replace the title or the metadata, and return the session. An empty value removes it."""
        body = models.SessionUpdate(title=title, metadata=_build_json_object(metadata))
        return cast(models.Session, update_session.sync(self.id, client=self.hearth.api, body=body))

    def preview_prompt(self, text: str, **fields: Any) -> models.Prompt:
        """Return what the model would be sent for `run` with these arguments, and change nothing."""
        body = models.TurnRequest(text=text, must_exist=True, **fields)
        return cast(models.Prompt, preview_prompt.sync(self.id, client=self.hearth.api, body=body))

    def get_trace(self, turn_id: str) -> models.Trace:
        """Return the timings of a running or recent turn's model calls and tool calls."""
        return cast(models.Trace, get_turn_trace.sync(self.id, turn_id, client=self.hearth.api))

    def export(self) -> str:
        """Return one JSON document for `Hearth.import_session`, exactly as the server wrote it."""
        return self.hearth.api.get_httpx_client().get(f"{_build_session_path(self.id)}/export").content.decode()

    def draft(self, text: str) -> None:
        """Send what the user has typed so far, to be prefilled in idle time."""
        put_draft.sync_detailed(self.id, client=self.hearth.api, body=models.Draft(text=text))

    def cancel(self, turn_id: str) -> None:
        """Stop a turn and keep the session. Return once the turn has ended."""
        try:
            self._dispatcher.deny_unstarted_calls(turn_id)
        finally:
            cancel_turn.sync_detailed(self.id, turn_id, client=self.hearth.api)

    def close(self) -> None:
        """Cancel running work and free the id; the purge follows in the background."""
        close_session.sync_detailed(self.id, client=self.hearth.api)

    def delete(self) -> None:
        """Return once the session and all its state are gone."""
        self.hearth.delete_session(self.id)

    def _build_events_request(self, cursor: str) -> httpx.Request:
        path = f"{_build_session_path(self.id)}/turns/{cursor.partition(':')[0]}/events"
        return self.hearth._build_request("GET", path, headers={"Last-Event-ID": cursor})


def text_tokens(events: Iterable[Event]) -> Iterator[str]:
    """Reduce events to their text deltas."""
    return (event.text for event in events if isinstance(event, models.TextMessageEvent) and event.is_partial)


async def iterate_async[T](stream: Iterator[T]) -> AsyncGenerator[T]:
    """Read `stream` on a worker thread, for `async for`. Async tools and approvers run on the caller's event loop."""
    runner = _AwaitableRunner(asyncio.get_running_loop())
    reads: queue.SimpleQueue[Future[list[T]] | None] = queue.SimpleQueue()

    def serve_reads() -> None:
        _caller_runner.set(runner)
        while (read := reads.get()) and read.set_running_or_notify_cancel():
            try:
                read.set_result(list(islice(stream, 1)))
            except Exception as error:  # noqa: BLE001 - raised again in the caller's task
                read.set_exception(error)
        if isinstance(stream, Generator):
            stream.close()

    threading.Thread(target=serve_reads, context=contextvars.copy_context(), daemon=True).start()
    try:
        while True:
            read: Future[list[T]] = Future()
            reads.put(read)
            items = await asyncio.wrap_future(read)
            if not items:
                return
            yield items[0]
    finally:
        runner.cancel()
        reads.put(None)


@dataclass
class _CallDispatcher:
    """Answers calls, one at a time, on the thread that reads the stream."""

    api: AuthenticatedClient
    tools: Sequence[Tool]
    approve: Approver | None
    is_ephemeral: bool = False  # a single turn, which get_turn cannot read
    # The turn of each client call that has not run yet, by call id. Whoever pops an entry decides the call.
    unstarted: dict[str, models.TurnStartedEvent] = field(default_factory=dict)

    def answer_calls(self, events: Events, is_owner: bool) -> Events:
        """Forward events, and answer each call after yielding it.

        The client that started the turn (`is_owner`) answers every call, so that the turn does not wait for a timeout;
        any other, only those for which it has the functions.
        """
        for event in events:
            if isinstance(event, models.TurnStartedEvent):
                turn = event
            if not isinstance(event, models.FunctionCallEvent):
                yield event
                continue
            is_client_call = event.run_by == models.FunctionCallEventRunBy.CLIENT
            tool = next((tool for tool in self.tools if tool.name == event.name), None)
            can_answer = (self.approve or not event.needs_approval) and (tool or not is_client_call)
            is_tracked = is_client_call and is_owner
            if is_tracked:
                self.unstarted[event.call_id] = turn
            try:
                yield event
                if (is_client_call or event.needs_approval) and (is_owner or can_answer):
                    self._answer_call(turn, event, tool, is_tracked)
            finally:
                self.unstarted.pop(event.call_id, None)

    def deny_unstarted_calls(self, turn_id: str) -> None:
        """Have the calls recorded as not executed. After a cancel alone, their outcome would be unknown."""
        for call_id, turn in self.unstarted.copy().items():
            if turn.turn_id == turn_id and self.unstarted.pop(call_id, None) is not None:
                self._post_result(turn, models.ToolResult(call_id, approved=False))

    def _answer_call(
        self, turn: models.TurnStartedEvent, call: models.FunctionCallEvent, tool: Tool | None, is_tracked: bool
    ) -> None:
        if is_tracked and call.call_id not in self.unstarted:
            return  # deny_unstarted_calls has decided it
        approved = not call.needs_approval or bool(self.approve and _resolve_awaitable(self.approve(call)))
        if is_tracked and self.unstarted.pop(call.call_id, None) is None:
            return
        # The call may have been cancelled or answered while this client was not reading the stream, so the tool runs
        # only if it is still pending.
        pending_ids = [call.call_id]
        if call.needs_approval:
            pending_ids = self._post_result(turn, models.ToolResult(call.call_id, approved=approved))
        elif not self.is_ephemeral:
            pending_ids = _fetch_pending_call_ids(lambda: get_turn.sync(turn.session_id, turn.turn_id, client=self.api))
        if approved and call.run_by == models.FunctionCallEventRunBy.CLIENT and call.call_id in pending_ids:
            self._post_result(turn, _run_tool(tool, call))

    def _post_result(self, turn: models.TurnStartedEvent, result: models.ToolResult) -> list[str]:
        """May repeat its request: only the first answer to a call counts."""
        body = models.ToolResults([result])
        return _fetch_pending_call_ids(
            lambda: post_tool_results.sync(turn.session_id, turn.turn_id, client=self.api, body=body)
        )


def _fetch_pending_call_ids(send: Callable[[], object]) -> list[str]:
    """Send an idempotent request that returns a Turn. A turn that is gone has none; its stream reports how it ended."""
    backoff = _Backoff(connected=True)
    while True:
        try:
            return [call.call_id for call in cast(models.Turn, send()).pending_calls]
        except (httpx.TransportError, HearthError) as error:
            if isinstance(error, HearthError) and error.status in (404, 410):
                return []
            backoff.wait_to_retry(error)


def _run_tool(tool: Tool | None, call: models.FunctionCallEvent) -> models.ToolResult:
    if not tool:
        response = {"error": f"This client has no function for the tool {call.name}.", "executed": False}
        return models.ToolResult(call.call_id, response=response, is_error=True)
    try:
        response = _resolve_awaitable(tool.run(**call.args.to_dict()))
        json.dumps(response, allow_nan=False, ensure_ascii=False).encode()  # a result that is not JSON is an error too
        return models.ToolResult(call.call_id, response=response)
    except CancelledError:
        raise  # the outcome is unknown, so the call stays open
    except Exception as error:  # noqa: BLE001 - any exception of a tool goes to the model
        return models.ToolResult(call.call_id, response={"error": str(error) or repr(error)}, is_error=True)


@dataclass
class _AwaitableRunner:
    """Runs awaitables on an event loop for another thread. `task` and `cancelled` are used on that loop only."""

    loop: asyncio.AbstractEventLoop
    task: asyncio.Task[Any] | None = None
    cancelled: bool = False

    def run[T](self, awaitable: Awaitable[T]) -> T:
        async def await_value() -> T:
            if self.cancelled:
                raise asyncio.CancelledError
            self.task = asyncio.current_task()
            return await awaitable

        future = asyncio.run_coroutine_threadsafe(await_value(), self.loop)
        try:
            return future.result()
        finally:
            future.cancel()  # after a KeyboardInterrupt

    def cancel(self) -> None:
        self.cancelled = True
        if self.task:
            self.task.cancel()


_caller_runner: contextvars.ContextVar[_AwaitableRunner | None] = contextvars.ContextVar("caller_runner", default=None)


@functools.cache
def _get_background_runner() -> _AwaitableRunner:
    """One loop for the process, so that a tool's async connections stay usable from call to call."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="hearth-async-tools", daemon=True).start()
    return _AwaitableRunner(loop)


def _resolve_awaitable(value: Any) -> Any:
    if not inspect.isawaitable(value):
        return value
    return (_caller_runner.get() or _get_background_runner()).run(value)


@dataclass
class _Backoff:
    """Delays the attempts at an idempotent request."""

    connected: bool  # the server has been reached, so a failed connect is transient
    failure_count: int = 0

    def wait_to_retry(self, error: httpx.TransportError | HearthError) -> None:
        """Sleep if the attempt that ended in `error` should be repeated, and otherwise raise it."""
        if isinstance(error, HearthError):
            is_from_proxy = not error.code and error.status >= 502  # one without its upstream
            is_transient = is_from_proxy or (error.code == "shutting_down" and self.connected)
        else:
            is_transient = self.connected or not isinstance(error, httpx.ConnectError)
        if not is_transient or self.failure_count == len(_RETRY_DELAYS):
            raise error
        time.sleep(_RETRY_DELAYS[self.failure_count])
        self.connected = True
        self.failure_count += 1


def _raise_for_status(response: httpx.Response) -> None:
    if response.is_success:
        return
    response.read()
    if not response.headers.get("Content-Type", "").startswith("application/problem+json"):
        detail = f"{response.url.host} returned {response.status_code} without a Hearth problem document."
        raise HearthError(response.status_code, "", detail)
    problem = models.Problem.from_dict(response.json())
    raise HearthError(problem.status, problem.code, problem.detail, problem)


def _build_json_object(value: dict[str, Any] | Unset) -> models.JsonObject | Unset:
    return value if isinstance(value, Unset) else models.JsonObject.from_dict(value)


def _build_session_path(session_id: str) -> str:
    """Reject the ids that would turn the URL into that of another route. The server validates all others."""
    if session_id in ("", ".", ".."):
        raise HearthError(400, "invalid_session_id", "A session id is 1 to 128 of a-z A-Z 0-9 _ . - and is not . or ..")
    return f"/sessions/{quote(session_id, safe='')}"
