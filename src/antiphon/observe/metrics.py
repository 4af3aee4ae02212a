"""Prometheus metrics."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from antiphon.engine import Engine, Run

_SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600)


class Metrics:
    """A response's figures are added when it ends, so nothing is paid for each token."""

    def __init__(self, engine: Engine) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(name, text, labels, "antiphon", registry=registry)

        def histogram(name: str, text: str, *labels: str) -> Histogram:
            return Histogram(name, text, labels, "antiphon", registry=registry, buckets=_SECONDS)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(name, text, labels, "antiphon", registry=registry)

        self.requests = counter("http_requests", "Requests that have been answered.", "route", "status")
        self.connections = gauge("open_requests", "Requests and sockets that are open.")
        self._responses = histogram("response_seconds", "Responses that have ended.", "status")
        calls = histogram("call_seconds", "Calls to models and to hosted tools.", "kind")
        failures = counter("call_failures", "Calls that failed.", "kind")
        self._calls = {
            kind: (calls.labels(kind), failures.labels(kind)) for kind in ("model", "compaction", "hosted")
        }
        tokens = counter("tokens", "Tokens that backends have reported.", "kind")
        self._tokens = [tokens.labels(kind) for kind in ("input", "cached", "output")]
        gauge("running_responses", "Responses under way on this node.").set_function(lambda: len(engine.runs))
        active = gauge("backend_calls_active", "Calls that hold one of a backend's places.", "backend")
        for name, endpoint in engine.catalog.endpoints.items():
            active.labels(name).set_function(endpoint.gate.load)
        engine.observers.append(self._observe)

    def _observe(self, run: Run) -> None:
        trace = run.tracer.trace
        self._responses.labels(run.response.status).observe(trace.ms / 1000)
        for span in trace.spans:
            if span.kind in self._calls:
                seconds, failures = self._calls[span.kind]
                seconds.observe((trace.end_of(span) - span.start) / 1000)
                if span.failed:
                    failures.inc()
        if usage := run.response.usage:
            counts = usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens
            for tokens, count in zip(self._tokens, counts, strict=True):
                tokens.inc(count)

    def render(self) -> bytes:
        return generate_latest(self._registry)
