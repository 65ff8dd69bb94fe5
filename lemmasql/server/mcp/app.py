"""Offers the tools on standard input and output."""

from __future__ import annotations

import asyncio
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from importlib.resources import files
from typing import Any, Literal, NamedTuple

from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from pydantic import ValidationError

from lemmasql.errors import Error, RuleError, did_you_mean
from lemmasql.memory.errors import bad_request, described
from lemmasql.memory.models import Model
from lemmasql.server.errors import Refusal
from lemmasql.server.mcp import arguments, lessons, wording
from lemmasql.server.mcp.tools import Tools
from lemmasql.server.service import Service

LONGEST_START = 60  # seconds
LEAST_GRACE = 4  # seconds

log = logging.getLogger(__name__)


class Tool(NamedTuple):
    """`Tools` has a method of its name. One that `supposes` takes the writer's turn, and keeps nothing."""

    arguments: type[Model]
    effect: Literal["reads", "supposes", "writes"]


TOOLS = {
    "observe": Tool(arguments.Observe, "writes"),
    "retract": Tool(arguments.Retract, "writes"),
    "query": Tool(arguments.Query, "reads"),
    "why": Tool(arguments.Why, "reads"),
    "why_not": Tool(arguments.WhyNot, "reads"),
    "what_if": Tool(arguments.WhatIf, "supposes"),
    "install_rules": Tool(arguments.InstallRules, "writes"),
    "uninstall": Tool(arguments.Uninstall, "writes"),
    "batches": Tool(arguments.Batches, "reads"),
    "dump": Tool(arguments.Dump, "reads"),
    "canonicalize": Tool(arguments.Canonicalize, "writes"),
    "remember": Tool(arguments.Remember, "writes"),
    "forget": Tool(arguments.Forget, "writes"),
    "restore": Tool(arguments.Restore, "writes"),
    "context": Tool(arguments.Context, "reads"),
    "changes": Tool(arguments.Changes, "reads"),
}


def guide() -> str:
    return files(__package__).joinpath("guide.md").read_text("utf-8")


def serve(service: Service, agent: str | None = None) -> None:
    """Returns when standard input ends."""
    tools = Tools(service, agent)

    async def list_tools(_: object, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_described(name, tool) for name, tool in TOOLS.items()])

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        if call.name not in TOOLS:
            remedy = did_you_mean(call.name, TOOLS, f"use one of: {', '.join(TOOLS)}")
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {call.name[:60]}; {remedy}")
        try:
            text, failed = await _call(service, tools, call.name, call.arguments or {}), False
        except Exception as error:
            text, failed = _failure(error, tools), True
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)

    def prepare() -> None:
        """Rules may read `current` before any triple comes. A store with relations is left alone until then."""
        if not service.db.relations():
            service.memory.init()

    async def run() -> None:
        await service.workers.write(prepare, timeout=LONGEST_START)
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    server = Server(
        "lemmasql", version=version("lemmasql"), instructions=guide(), on_list_tools=list_tools, on_call_tool=call_tool
    )
    asyncio.run(run())


def _described(name: str, tool: Tool) -> types.Tool:
    schema = tool.arguments.model_json_schema()
    hints = types.ToolAnnotations(
        read_only_hint=tool.effect in ("reads", "supposes"),
        destructive_hint=tool.effect == "writes",  # even an addition can end a fact, by a key or a negation
        open_world_hint=False,
    )
    return types.Tool(name=name, description=schema.pop("description"), input_schema=schema, annotations=hints)


async def _call(service: Service, tools: Tools, name: str, given: dict[str, Any]) -> str:
    tool = TOOLS[name]
    try:
        call = tool.arguments.model_validate(given)
    except ValidationError as error:
        fields = ", ".join(tool.arguments.model_fields) or "no arguments"
        raise bad_request(described(error), f"`{name}` takes {fields}") from None

    def work() -> str:
        with _last_resort(service.workers.timeout):
            try:
                return wording.reply(getattr(tools, name)(call))
            except RuleError:
                tools.note_relations()
                raise

    return await (service.workers.read(work) if tool.effect == "reads" else service.workers.write(work))


@contextmanager
def _last_resort(timeout: float) -> Iterator[None]:
    """Some functions compare long texts for hours with no pause for an interrupt. Only the end of the process stops
    them and frees the store, which loses nothing that was committed.
    """

    def stop() -> None:
        log.error("a call could not be cancelled, so the server stops; start it again")
        os._exit(1)

    timer = threading.Timer(timeout + max(timeout, LEAST_GRACE), stop)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _failure(error: Exception, tools: Tools) -> str:
    if not isinstance(error, Error):
        log.error("a tool failed", exc_info=error)
        return str(Refusal("internal", "the server failed", "this is a fault in lemmasql; its log has the cause"))
    return wording.reply(lessons.lesson(error.diagnostics, tools.known_relations))
