"""Serves the session protocol over gRPC, by calling the same operations as REST does."""

import inspect
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import grpc
import msgspec
from fastapi import Response
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.message import Message
from pydantic import BaseModel, ValidationError, create_model

from abhed.access.server.api.events import Item, follow
from abhed.access.server.api.reach import readable
from abhed.access.server.authentication import by_bearer, count_attempt
from abhed.access.server.identity import Caller
from abhed.access.server.operations import OPERATIONS, Operation
from abhed.access.server.refusal import Refusal, as_refusal, invalid
from abhed.access.server.team import Team
from abhed.core.entry import Delta, Entry
from abhed.core.errors import AbhedError
from abhed.core.events import Json

Context = grpc.aio.ServicerContext[Any, Any]
_CODES = {
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    404: grpc.StatusCode.NOT_FOUND,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    422: grpc.StatusCode.INVALID_ARGUMENT,
    429: grpc.StatusCode.RESOURCE_EXHAUSTED,
    503: grpc.StatusCode.UNAVAILABLE,
}
_AS_JSON = ("options", "arguments")
"""Free-form objects of a reply, which travel as JSON in a field that ends in `_json`."""


@cache
def service() -> Any:
    compiled = Path(__file__).with_name("sessions.binpb").read_bytes()
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(compiled).file:
        pool.Add(file)
    return pool.FindServiceByName("abhed.v1.Sessions")


def operation_of(method: str) -> Operation:
    return OPERATIONS[re.sub(r"(?<!^)(?=[A-Z])", "_", method).lower()]


@cache
def _parameters(method: str) -> type[BaseModel]:
    """The operation's own parameters, with their limits, as one model."""
    fields: dict[str, Any] = {
        name: (each.annotation, ... if each.default is each.empty else each.default)
        for name, each in inspect.signature(operation_of(method).function).parameters.items()
        if name != "call"
    }
    return create_model(method, **fields)


def _arguments(method: str, request: Message) -> Json:
    given = json_format.MessageToDict(request, preserving_proto_field_name=True)
    given |= {"allow": given.get("allow", False)} if method == "AnswerApproval" else {}
    model = _parameters(method)
    try:
        if schema := given.get("options", {}).pop("output_schema_json", None):
            given["options"]["output_schema"] = msgspec.json.decode(schema)
        plain = {name: given.pop(name) for name in model.model_fields if name in given}
        return dict(model.model_validate(plain | {"body": given}))
    except ValidationError as error:
        raise invalid(error.errors()) from None
    except (ValueError, RecursionError) as error:
        raise Refusal(422, f"output_schema_json is not JSON: {error}.") from None


def _fields(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [*map(_fields, value)]
    if not isinstance(value, dict):
        return value
    encoded = {f"{k}_json": msgspec.json.encode(value[k]).decode() for k in _AS_JSON if k in value}
    return {key: _fields(it) for key, it in value.items() if key not in _AS_JSON} | encoded


def _reply(kind: type[Message], value: object) -> Message:
    if isinstance(value, Response):
        value = {"content": bytes(value.body)}
    value = {"items": value} if isinstance(value, list) else value
    return json_format.ParseDict(_fields(msgspec.to_builtins(value)), kind())


def _item(item: Item) -> Json:
    if isinstance(item, Entry):
        kind = item.event.__struct_config__.tag
        return {"entry": {"seq": item.envelope.seq, "type": kind, "json": item.to_json().decode()}}
    return {"delta" if isinstance(item, Delta) else "status": item}


@asynccontextmanager
async def _admitted(team: Team, method: str, context: Context) -> AsyncIterator[Caller]:
    try:
        try:
            metadata = dict(tuple(context.invocation_metadata() or ()))
            caller = await by_bearer(team, str(metadata.get("authorization", "")))
        except Refusal:
            count_attempt(team, context.peer().rpartition(":")[0])
            raise
        operation_of(method).admit(caller)
        yield caller
    except AbhedError as error:
        refusal = as_refusal(error)
        await context.abort(
            _CODES.get(refusal.status, grpc.StatusCode.FAILED_PRECONDITION), str(refusal)
        )


async def _unary(
    team: Team, method: str, kind: type[Message], request: Message, context: Context
) -> Message:
    async with _admitted(team, method, context) as caller:
        return _reply(
            kind, await operation_of(method).function(caller, **_arguments(method, request))
        )


async def _stream(
    team: Team, method: str, kind: type[Message], request: Message, context: Context
) -> None:
    async with _admitted(team, method, context) as caller:
        given = _arguments(method, request)
        await readable(caller, given["id"], "the events")
        async with aclosing(follow(caller, given["id"], given["after"], given["until"])) as batches:
            async for items in batches:
                for item in items:
                    await context.write(_reply(kind, _item(item)))


def _handlers(team: Team) -> Iterator[tuple[str, Any]]:
    for method in service().methods:
        asked, answer = map(
            message_factory.GetMessageClass, (method.input_type, method.output_type)
        )
        streams = method.server_streaming
        make: Any = (
            grpc.unary_stream_rpc_method_handler if streams else grpc.unary_unary_rpc_method_handler
        )
        work = partial(_stream if streams else _unary, team, method.name, answer)
        yield method.name, make(work, asked.FromString, answer.SerializeToString)


@asynccontextmanager
async def serving_rpc(team: Team) -> AsyncIterator[int]:
    """Yields the port. It has the same host and certificate as HTTP."""
    settings = team.settings
    options = [
        ("grpc.so_reuseport", 0),
        ("grpc.max_receive_message_length", settings.body_mb << 20),
    ]
    handler = grpc.method_handlers_generic_handler(service().full_name, dict(_handlers(team)))
    server = grpc.aio.server(handlers=[handler], options=options)
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    address = f"{host}:{settings.grpc_port}"
    try:
        if settings.tls_cert and settings.tls_key:
            pair = Path(settings.tls_key).read_bytes(), Path(settings.tls_cert).read_bytes()
            port = server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
        else:
            port = server.add_insecure_port(address)
    except RuntimeError:
        raise AbhedError(f"Cannot listen for gRPC on {address}. Is the port taken?") from None
    await server.start()
    try:
        yield port
    finally:
        await server.stop(1)
