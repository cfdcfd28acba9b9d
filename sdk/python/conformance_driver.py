"""The Python SDK's driver for the conformance suite; see ../conformance/README.md."""

import asyncio
import json
import sys
from dataclasses import dataclass, field
from typing import Any

import attrs
import httpx

from hearth import Events, Hearth, HearthError, Session, Tool, text_tokens
from hearth_api import models
from hearth_api.types import UNSET, Unset

type Command = dict[str, Any]


def print_message(key: str, value: object) -> None:
    print(json.dumps({key: value}), flush=True)


def build_tool(declaration: dict[str, Any]) -> Tool:
    name = declaration["name"]

    def run_tool(**args: Any) -> dict[str, Any] | None:
        print_message("toolRun", name)
        if name == "broken":
            raise LookupError("no stock")
        return None if name == "nothing" else args

    async def run_async_tool(**args: Any) -> dict[str, Any] | None:
        await asyncio.sleep(0)
        return run_tool(**args)

    # The scenarios cover both kinds of function.
    function = run_tool if name in ("nothing", "pay") else run_async_tool
    return Tool(name, "", function, needs_approval=declaration.get("needsApproval", False))


def get_fields(request: Any) -> dict[str, Any]:
    """Return the fields of a generated model that are set, as keyword arguments."""
    return {name: value for name, value in attrs.asdict(request, recurse=False).items() if not isinstance(value, Unset)}


def select_arguments(command: Command, *names: str) -> dict[str, Any]:
    return {name: command[name] for name in names if name in command}


@dataclass
class Driver:
    client: Hearth = field(init=False)
    sessions: dict[str, Session] = field(default_factory=dict)
    turn_id: str = ""  # of the stream being read

    def execute_command(self, command: Command) -> object:
        session_id = command.get("session", "")
        tools = [build_tool(declaration) for declaration in command.get("tools", [])]

        def ask_approval(call: models.FunctionCallEvent) -> bool:
            print_message("approval", call.name)
            reply = json.loads(sys.stdin.readline())
            if reply.get("cancel"):
                self.sessions[session_id].cancel(self.turn_id)
            return bool(reply.get("approved"))

        approve = ask_approval if command.get("approver") else None
        match command["op"]:
            case "connect":
                self.client = Hearth(command["url"], command["token"])
                self.sessions.clear()
            case "open":
                history = [models.Content.from_dict(entry) for entry in command.get("history", [])]
                options: dict[str, Any] = {"history": history} if history else {}
                options |= select_arguments(command, "agent", "title", "metadata")
                instructions = command.get("instructions", UNSET)
                session = self.client.get_or_create_session(session_id, instructions, tools, approve, **options)
                self.sessions[session_id] = session
                return session.created
            case "import":
                self.sessions[session_id] = self.client.import_session(session_id, command["document"], tools, approve)
                return self.sessions[session_id].created
            case "run":
                fields = get_fields(models.TurnRequest.from_dict(command["request"]))
                return self.read_stream(command, self.sessions[session_id].run(**fields))
            case "singleTurn":
                fields = get_fields(models.SingleTurnRequest.from_dict(command["request"]))
                return self.read_stream(command, self.client.run_single_turn(tools=tools, **fields))
            case "generate":
                fields = get_fields(models.GenerateRequest.from_dict(command["request"]))
                return self.read_stream(command, self.client.generate(**fields))
            case "rejoin" | "observe" as operation:
                session = self.sessions[session_id]
                return self.read_stream(command, getattr(session, operation)(session.get().active_turn))
            case "get":
                return self.sessions[session_id].get().to_dict()
            case "export":
                return self.sessions[session_id].export()
            case "list":
                return [summary.id for summary in self.client.list_sessions()]
            case "search":
                return [summary.to_dict() for summary in self.client.list_sessions(command["text"])]
            case "update":
                return self.sessions[session_id].update(**select_arguments(command, "title", "metadata")).to_dict()
            case "prompt":
                return self.sessions[session_id].preview_prompt(command["text"]).to_dict()
            case "trace":
                return self.sessions[session_id].get_trace(command["id"]).to_dict()
            case "agents":
                return [agent.to_dict() for agent in self.client.list_agents()]
            case "createToken":
                return self.client.create_token(
                    **get_fields(models.TokenRequest.from_dict(command["request"]))
                ).to_dict()
            case "listTokens":
                return [token.to_dict() for token in self.client.list_tokens(**select_arguments(command, "owner"))]
            case "revokeToken":
                self.client.revoke_token(command["id"])
            case "deleteOwner":
                self.client.delete_owner(command["owner"])
            case "draft":
                self.sessions[session_id].draft(command["text"])
            case "close":
                self.sessions[session_id].close()
            case "delete" if session_id in self.sessions:
                self.sessions[session_id].delete()
            case "delete":
                self.client.delete_session(session_id)
            case "clear":
                self.client.clear_all_sessions()
            case operation:
                raise ValueError(f"unknown op {operation!r}")
        return None

    def read_stream(self, command: Command, events: Events) -> str | None:
        if command.get("textOnly"):
            return "".join(text_tokens(events))
        for event in events:
            print_message("event", event.to_dict())
            if isinstance(event, models.TurnStartedEvent):
                self.turn_id = event.turn_id
            if event.type_ == command.get("leaveAt"):
                break
            if event.type_ == command.get("cancelAt"):
                self.sessions[command["session"]].cancel(self.turn_id)
        return None


def main() -> None:
    driver = Driver()
    while line := sys.stdin.readline():
        try:
            print_message("value", driver.execute_command(json.loads(line)))
        except HearthError as error:
            print_message("error", error.problem.to_dict() if error.problem else {"code": error.code})
        except httpx.TransportError:
            print_message("error", {"code": "connection_failed"})


if __name__ == "__main__":
    main()
