"""OpenTelemetry traces, made from the log: a span for each run, request and call. No content."""

from collections.abc import Mapping, Sequence

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, StatusCode, Tracer, set_span_in_context

from abhed.core.entry import Entry
from abhed.core.events import Action, Decision, Observation, Reply, Request, Started, Stopped
from abhed.core.version import VERSION

_RUN, _REQUEST = " run", " request"
"""Keys that no call has as its id."""


class Traces:
    def __init__(self, endpoint: str) -> None:
        resource = Resource({"service.name": "abhed", "service.version": VERSION})
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        exporter = OTLPSpanExporter(f"{endpoint.rstrip('/').removesuffix('/v1/traces')}/v1/traces")
        self._provider.add_span_processor(BatchSpanProcessor(exporter))

    def of_run(self) -> "Spans":
        return Spans(self._provider.get_tracer("abhed"))

    def close(self) -> None:
        self._provider.shutdown()


class Spans:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._open: dict[tuple[str, str], Span] = {}

    def add(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            match event := entry.event:
                case Started(setup):
                    own = {
                        "gen_ai.request.model": setup.model,
                        "abhed.tenant": entry.envelope.tenant,
                    }
                    self._begin(entry, _RUN, "invoke_agent", own)
                case Request():
                    self._end(entry, _REQUEST, {}, failed=True)
                    self._begin(entry, _REQUEST, "chat", {"abhed.purpose": event.purpose})
                case Reply(usage=usage):
                    counts = {"input_tokens": usage.prompt, "output_tokens": usage.output}
                    self._end(entry, _REQUEST, {f"gen_ai.usage.{k}": n for k, n in counts.items()})
                case Action():
                    self._begin(entry, event.call, "execute_tool", {"gen_ai.tool.name": event.tool})
                case Decision() if span := self._open.get((entry.envelope.session, event.call)):
                    span.set_attribute("abhed.verdict", event.verdict)
                case Observation():
                    self._end(entry, event.call, {}, failed=not event.ok)
                case Stopped(reason):
                    for session, key in [*self._open]:
                        if session == entry.envelope.session:
                            own = {"abhed.stop_reason": reason}
                            self._end(entry, key, own, failed=reason.endswith("_error"))

    def _begin(self, entry: Entry, key: str, name: str, attributes: dict[str, str]) -> None:
        place = entry.envelope
        parent = self._open.get((place.parent or "" if key == _RUN else place.session, _RUN))
        self._open[place.session, key] = self._tracer.start_span(
            name,
            set_span_in_context(parent) if parent else None,
            attributes=attributes
            | {"gen_ai.operation.name": name, "gen_ai.conversation.id": place.session},
            start_time=_nanoseconds(entry),
        )

    def _end(
        self, entry: Entry, key: str, attributes: Mapping[str, str | int], *, failed: bool = False
    ) -> None:
        if span := self._open.pop((entry.envelope.session, key), None):
            span.set_attributes(attributes)
            span.set_status(StatusCode.ERROR if failed else StatusCode.UNSET)
            span.end(_nanoseconds(entry))


def _nanoseconds(entry: Entry) -> int:
    return int(entry.envelope.time.timestamp() * 1e9)
