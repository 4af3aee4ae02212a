"""OpenTelemetry spans, by the GenAI conventions. It needs the extra `otel`."""

from typing import Any

from opentelemetry import propagate, trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode

from antiphon.engine import Run
from antiphon.engine.trace import Span, turns_of


class Spans:
    """A response's spans are made from its trace when it ends, and sent from another thread."""

    def __init__(self) -> None:
        resource = Resource.create()
        if SERVICE_NAME not in OTELResourceDetector().detect().attributes:
            resource = resource.merge(Resource({SERVICE_NAME: "antiphon"}))
        self._provider = TracerProvider(resource=resource)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("antiphon")

    def observe(self, run: Run) -> None:
        timeline, response = run.tracer.trace, run.response

        def add(parent: Context, operation: str, subject: str, span: Span, **attributes: Any) -> Context:
            began = int(timeline.began * 1e9)
            if span.tokens:
                attributes["usage.input_tokens"] = span.tokens.input_tokens
                attributes["usage.cache_read.input_tokens"] = span.tokens.cached_tokens
                attributes["usage.output_tokens"] = span.tokens.output_tokens
            named = {
                f"gen_ai.{key}": value for key, value in (attributes | {"operation.name": operation}).items()
            }
            kind = SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL
            made = self._tracer.start_span(
                f"{operation} {subject}", parent, kind, named, start_time=began + span.start * 10**6
            )
            if span.failed:
                made.set_attribute("error.type", "_OTHER")
                made.set_status(StatusCode.ERROR)
            made.end(began + timeline.end_of(span) * 10**6)
            return trace.set_span_in_context(made)

        model = {"request.model": response.model, "provider.name": "antiphon"}
        whole = Span("", "", 0, timeline.ms, failed=run.error is not None)
        top = add(
            propagate.extract(run.trace_headers),
            "invoke_workflow",
            "response",
            whole,
            **model,
            **{"response.id": response.id},
        )
        for turn, spans in turns_of(timeline):
            within = add(top, "invoke_agent", turn.agent, turn, **model, **{"agent.name": turn.agent})
            for span in spans:
                if span.kind in ("model", "compaction"):
                    add(within, "chat", response.model, span, **model)
                elif span.name:
                    add(within, "execute_tool", span.name, span, **{"tool.name": span.name})

    def close(self) -> None:
        """Blocks until what is left has been sent."""
        self._provider.shutdown()
