"""The hash chain over a session's events.

A link covers the previous link, the envelope and the payload's *digest*, so a payload can be
erased while the rest still verifies. Each link is sealed with a key that is kept outside the log,
and so is the head: recomputing the chain after a change shows, and so does cutting its tail.
"""

import hmac
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from typing import NamedTuple

import msgspec

from abhed.core.entry import FORMAT, Entry, Envelope, Provenance
from abhed.core.errors import LogError
from abhed.core.events import Action, Erased, Event, Note, Observation, Prompt, Reply
from abhed.data.log import root_of

TOMBSTONE = "tombstone"

_ENVELOPES = msgspec.json.Decoder(Envelope)
_EVENTS: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)


class Row(NamedTuple):
    seq: int
    envelope: bytes
    payload: bytes | None
    digest: bytes
    link: bytes
    seal: bytes

    def entry(self) -> Entry:
        try:
            event = Erased() if self.payload is None else _EVENTS.decode(self.payload)
            return Entry(_ENVELOPES.decode(self.envelope), event)
        except (ValueError, TypeError) as error:
            raise LogError(
                f"Event {self.seq} cannot be read ({error}). "
                "It is damaged, or a newer Abhed wrote it."
            ) from None


class Chain:
    """The growing end of one session's chain."""

    def __init__(self, key: bytes, tenant: str, session: str) -> None:
        self._key, self._tenant, self.session = key, tenant, session
        self.seq = 0
        self.link = sha256(f"{tenant}/{session}".encode()).digest()

    def rows(
        self, events: Sequence[Event], actor: str | None, epoch: int
    ) -> list[tuple[Row, Entry]]:
        """The rows that would come next. Call `advance` once they are stored."""
        result, link, now = [], self.link, datetime.now(UTC)
        parent = self.session.rpartition(".")[0] or None
        for seq, event in enumerate(events, self.seq + 1):
            origin = _provenance(event, actor)
            envelope = Envelope(
                format=FORMAT,
                tenant=self._tenant,
                actor=actor or ("model" if origin.trust == "model" else "harness"),
                session=self.session,
                parent=parent,
                root=root_of(self.session),
                seq=seq,
                epoch=epoch,
                time=now,
                provenance=origin,
            )
            outside, payload = msgspec.json.encode(envelope), msgspec.json.encode(event)
            digest = sha256(payload).digest()
            link = sha256(link + digest + outside).digest()
            row = Row(seq, outside, payload, digest, link, self._seal(link))
            result.append((row, Entry(envelope, event)))
        return result

    def advance(self, row: Row) -> None:
        self.seq, self.link = row.seq, row.link

    def head(self) -> bytes:
        """A signed statement of how far the chain reaches. Its length never varies."""
        claim = b"%012d" % self.seq
        return b"%b %b\n" % (claim, self._seal(b"head" + claim + self.link).hex().encode())

    def follow(self, rows: Iterable[Row], head: bytes) -> Iterator[Entry]:
        """Walk stored rows from the start, and raise at the first that is changed or missing."""
        signed = head == self.head()
        erased: set[int] = set()
        for row in rows:
            if row.seq != self.seq + 1:
                raise LogError(f"Event {self.seq + 1} of {self.session} is missing.")
            if not self._holds(row):
                raise LogError(f"Event {row.seq} of {self.session} was changed.")
            self.advance(row)
            signed = signed or (head.startswith(b"%012d" % row.seq) and head == self.head())
            entry = row.entry()
            match entry.event:
                case Erased():
                    erased.add(row.seq)
                case Note(kind=kind, data=data) if kind == TOMBSTONE:
                    erased -= set(data["events"])
            yield entry
        if erased:
            raise LogError(f"Event {min(erased)} of {self.session} was erased with no tombstone.")
        if head[:12].isdigit() and (reach := int(head[:12])) > self.seq:
            raise LogError(
                f"Event {self.seq + 1} of {self.session} is missing: "
                f"the signed head reaches event {reach}."
            )
        if not signed and (head or self.seq):
            raise LogError(
                f"The signed head of {self.session} is missing or was changed, "
                f"so events after {self.seq} may have been cut."
            )

    def _holds(self, row: Row) -> bool:
        return (
            (row.payload is None or sha256(row.payload).digest() == row.digest)
            and sha256(self.link + row.digest + row.envelope).digest() == row.link
            and hmac.compare_digest(self._seal(row.link), row.seal)
        )

    def _seal(self, message: bytes) -> bytes:
        return hmac.digest(self._key, message, "sha256")


def _provenance(event: Event, actor: str | None) -> Provenance:
    match event:
        case Prompt() if actor == "model":
            return Provenance("model", "model")
        case Prompt():
            return Provenance("user", "user")
        case Reply() | Action(by="model"):
            return Provenance("model", "model")
        case Observation(source=source) if source != "harness":
            return Provenance(source, "untrusted")
        case Note(kind=kind, quoted=quoted) if quoted:
            return Provenance(kind, "untrusted")
        case _:
            return Provenance("harness", "harness")
