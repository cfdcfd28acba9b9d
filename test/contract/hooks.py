"""Schemathesis hooks: the schema of Hearth's streams, and fixtures for live turns."""

import itertools
import json
import re
import zlib
from typing import Any

import requests
import schemathesis
from schemathesis.core.failures import AcceptedNegativeData

ID_PATTERN = re.compile(r"[a-zA-Z0-9_-]{1,128}")
AUTH_HEADERS = {"Authorization": "Bearer contract"}
SESSION_COUNTER = itertools.count()
waiting_turn_urls: list[str] = []


@schemathesis.hook
def before_load_schema(
    _context: schemathesis.HookContext, raw_schema: dict[str, Any]
) -> None:
    """The contract describes an event's data; Schemathesis expects the whole event."""
    stream = raw_schema["components"]["responses"]["Events"]["content"][
        "text/event-stream"
    ]
    data = {
        "type": "string",
        "contentMediaType": "application/json",
        "contentSchema": stream["schema"],
    }
    stream["schema"] = {
        "type": "object",
        "required": ["id", "event", "data"],
        "properties": {
            "id": {"type": "string", "pattern": "^[^:]+:[0-9]+$"},
            "event": {"type": "string"},
            "data": data,
        },
    }


def has_null_property(value: object) -> bool:
    if isinstance(value, dict):
        return any(item is None or has_null_property(item) for item in value.values())
    return isinstance(value, list) and any(map(has_null_property, value))


@schemathesis.hook
def filter_failure(
    _context: schemathesis.HookContext,
    failure: Exception,
    case: schemathesis.Case[Any],
    _response: schemathesis.Response,
) -> bool:
    """The contract's description, which no schema can express, reads a null body or optional property as absent."""
    has_null = case.body is None or has_null_property(case.body)
    return not (isinstance(failure, AcceptedNegativeData) and has_null)


def is_valid_id(value: object) -> bool:
    return isinstance(value, str) and ID_PATTERN.fullmatch(value) is not None


@schemathesis.hook
def before_call(
    _context: schemathesis.HookContext,
    case: schemathesis.Case[Any],
    _kwargs: dict[str, Any],
) -> None:
    """Point half of the cases that need a turn or a session at a real one, to avoid a 404."""
    path, route = case.path_parameters, case.operation.path
    body = case.body if isinstance(case.body, dict) else {}
    turn_id_container = body if route.endswith("/rewind") else path
    is_fork = route.endswith("/fork")
    if not is_valid_id(path.get("id")) or not (is_fork or is_valid_id(turn_id_container.get("turnId"))):
        return
    if zlib.crc32(json.dumps([path, body], default=repr).encode()) % 2:
        return

    needs_waiting_turn = route.endswith(("/tool-results", "/cancel"))
    message = {
        "text": "call look {}" if needs_waiting_turn else "Hello",
        "tools": [{"name": "look"}],
    }
    # Busy sessions are never evicted, so they would exhaust the session limit.
    while waiting_turn_urls:
        requests.post(f"{waiting_turn_urls.pop()}/cancel", headers=AUTH_HEADERS, timeout=30)
    path["id"] = f"live{next(SESSION_COUNTER)}"  # an earlier id may be marked deleted
    turns_url = f"{case.operation.base_url}/sessions/{path['id']}/turns"
    response = requests.post(
        f"{turns_url}/wait", json=message, headers=AUTH_HEADERS, timeout=30
    )
    response.raise_for_status()
    turn = response.json()
    if needs_waiting_turn:
        waiting_turn_urls.append(f"{turns_url}/{turn['turnId']}")
    if not is_fork:
        turn_id_container["turnId"] = turn["turnId"]
    results = body.get("results")
    for result in results if isinstance(results, list) else []:
        if isinstance(result, dict) and is_valid_id(result.get("callId")):
            result["callId"] = turn["pendingCalls"][0]["callId"]
