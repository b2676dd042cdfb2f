"""The table of operations. None can be entered without saying which roles may call it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from abhed.access.server.identity import ROLES, Caller
from abhed.access.server.refusal import Refusal
from abhed.access.server.team import Team
from abhed.core.settings.server import ORGANISATION, TeamRole

F = TypeVar("F", bound=Callable[..., Awaitable[Any]])


@dataclass(frozen=True)
class Who:
    roles: tuple[TeamRole, ...]
    """Any one of them will do. With none, no sign-in is needed."""
    organisation: bool = False
    """Only in the organisation's own tenant."""


PUBLIC, ANYONE = Who(()), Who(ROLES)
DEVELOPER, AUDITOR, ADMIN = Who(("developer",)), Who(("auditor",)), Who(("admin",))
OPERATOR = Who(("admin",), organisation=True)


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    who: Who
    function: Callable[..., Awaitable[Any]]
    options: dict[str, Any]
    """For FastAPI's `add_api_route`."""

    def admit(self, caller: Caller) -> None:
        team, who = caller.team, self.who
        team.rates.count(
            f"{caller.tenancy.name}/{caller.user.id}", team.settings.requests_per_minute
        )
        if caller.roles.isdisjoint(who.roles):
            raise Refusal(403, f"That needs the role {' or '.join(who.roles)}.")
        if who.organisation and caller.tenancy.name != ORGANISATION:
            raise Refusal(403, f"That is only for the tenant {ORGANISATION}.")


OPERATIONS: dict[str, Operation] = {}


def operation(method: str, path: str, who: Who, **options: Any) -> Callable[[F], F]:
    def enter(function: F) -> F:
        assert function.__name__ not in OPERATIONS
        OPERATIONS[function.__name__] = Operation(method, path, who, function, options)
        return function

    return enter


def gives(media_type: str, schema: str | None = None, *, many: bool = False) -> dict[str, Any]:
    """Options for an operation that writes its own response. `schema` names a component."""
    shape: dict[str, Any] = {"$ref": f"#/components/schemas/{schema}"} if schema else {}
    content = {media_type: {"schema": {"type": "array", "items": shape} if many else shape}}
    return {"response_class": Response, "responses": {200: {"content": content}}}


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


async def _team(request: Request) -> Team:
    team: Team = request.app.state.team
    return team


Call = Annotated[Caller, Depends(_caller)]
Server = Annotated[Team, Depends(_team)]
Line = Annotated[str, Field(min_length=1, max_length=300, pattern=r"^[^\x00-\x1f\x7f]*$")]
Amount = Annotated[int, Field(gt=0, lt=1 << 53)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)
