"""What each user has used, by the hour, and what that leaves of the day's quotas."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from abhed.data.team.database import Transaction
from abhed.data.team.people import TENANTS, Quotas, Tenant
from abhed.data.team.table import Book, Shown, now, query

Amounts = Mapping[tuple[str, str], int]
"""By model and measure: requests, prompt, cached, counted, output, compactions or stop:REASON."""

_USE = """INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?)
    ON CONFLICT (tenant, period, owner, model, measure)
    DO UPDATE SET amount = usage.amount + excluded.amount"""
_SPEND = """INSERT INTO spent VALUES (?, ?, ?, ?, ?) ON CONFLICT (tenant, period, owner)
    DO UPDATE SET tokens = spent.tokens + excluded.tokens,
    requests = spent.requests + excluded.requests"""


@dataclass(frozen=True)
class Standing(Shown):
    """Today's use against the quotas."""

    quotas: Quotas
    tenant_tokens: int
    user_tokens: int
    user_requests: int

    def tokens_left(self) -> int | None:
        quotas = self.quotas
        pairs = (
            (quotas.tokens_per_day, self.tenant_tokens),
            (quotas.user_tokens_per_day, self.user_tokens),
        )
        return min((most - used for most, used in pairs if most is not None), default=None)

    def requests_left(self) -> int | None:
        most = self.quotas.user_requests_per_day
        return None if most is None else most - self.user_requests

    def refusal(self) -> str | None:
        for what, left in (("tokens", self.tokens_left()), ("requests", self.requests_left())):
            if left is not None and left <= 0:
                return (
                    f"Today's quota of {what} is used up. "
                    "Go on after 00:00 UTC, or ask an admin to raise it."
                )
        return None


def total(amounts: Amounts, *measures: str) -> int:
    return sum(amount for (_, measure), amount in amounts.items() if measure in measures)


class Meter(Book):
    def add(self, it: Transaction, owner: str, amounts: Amounts) -> None:
        hour = f"{now():%Y-%m-%dT%H}"
        rows = [(self.tenant, hour, owner, *key, n) for key, n in sorted(amounts.items()) if n]
        it.executemany(_USE, rows)
        used = total(amounts, "prompt", "output"), total(amounts, "requests")
        it.executemany(_SPEND, [(self.tenant, hour[:10], each, *used) for each in ("", owner)])

    def read(self, it: Transaction, owner: str) -> tuple[Tenant, Standing]:
        (tenant,) = TENANTS.select(it, "tenant = ?", self.tenant)
        sql = """SELECT owner, tokens, requests FROM spent
            WHERE tenant = ? AND period = ? AND owner IN ('', ?)"""
        spent = {row[0]: row[1:] for row in query(it, sql, self.tenant, f"{now():%Y-%m-%d}", owner)}
        return tenant, Standing(tenant.quotas, spent.get("", (0,))[0], *spent.get(owner, (0, 0)))

    async def charge(self, owner: str, amounts: Amounts) -> None:
        await self._database.run(self.tenant, lambda it: self.add(it, owner, amounts))

    async def standing(self, owner: str) -> tuple[Tenant, Standing]:
        return await self._database.run(self.tenant, lambda it: self.read(it, owner))

    async def since(
        self, time: datetime, owner: str | None
    ) -> list[tuple[str, str, str, str, int]]:
        """Rows of hour, owner, model, measure and amount."""
        sql = """SELECT period, owner, model, measure, amount FROM usage
            WHERE tenant = ? AND period >= ? AND owner = coalesce(?, owner) ORDER BY period"""
        return await self._query(sql, f"{time:%Y-%m-%dT%H}", owner)
