"""A running detection's counters, for Prometheus."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from vedette.console import log, printable
from vedette.detect.tally import Tally, split_malformed
from vedette.detect.watch import Watch
from vedette.errors import UsageError, VedetteError

LOOPBACK = "127.0.0.1"
_ADDRESS = re.compile(r"(?:(?:\[([^\]]+)\]|([^:\[\]]*)):)?([0-9]{1,5})")
_MAX_PORT = 65_535
# A rate needs to have seen the zero before the first loss.
_FROM_THE_START = dict.fromkeys(("packets", "flows", "kernel_drops", "lost_alerts"), 0)


def parse_address(text: str) -> tuple[str, int]:
    if not (found := _ADDRESS.fullmatch(text)) or int(found[3]) > _MAX_PORT:
        raise UsageError(f"--metrics {text}: write it like 9464, 192.0.2.1:9464 or [::1]:9464")
    return found[1] or found[2] or LOOPBACK, int(found[3])


def _labelled(name: str, meaning: str, label: str, counts: Mapping[str, int]) -> Metric:
    family = CounterMetricFamily(name, meaning, labels=[label])
    for value, count in counts.items():
        family.add_metric([printable(value)], count)
    return family


class _Counters(Collector):
    def __init__(self, watch: Watch, tally: Tally) -> None:
        self._watch, self._tally = watch, tally

    def collect(self) -> Iterator[Metric]:
        plain, causes = split_malformed(self._watch.counts)
        for name, count in (_FROM_THE_START | plain).items():
            words = re.findall("[a-z0-9]+", name.lower())
            meaning = f"Count of: {' '.join(words)}."
            yield CounterMetricFamily("_".join(["vedette", *words]), meaning, count)
        yield _labelled("vedette_malformed", "Packets or lines that were skipped.", "cause", causes)
        detector = self._watch.detector
        attacks = {name: 0 for name in detector.classes if name not in detector.benign}
        begun = attacks | dict(self._tally.begun)
        yield _labelled("vedette_incidents", "Incidents that began.", "class", begun)
        yield GaugeMetricFamily(
            "vedette_open_incidents", "Incidents that have not ended.", len(self._tally.open)
        )


@contextmanager
def serve_metrics(address: str, watch: Watch, tally: Tally) -> Iterator[int]:
    """Yields the port, which the system picks if 0 is asked for."""
    host, port = parse_address(address)
    registry = CollectorRegistry()
    registry.register(_Counters(watch, tally))
    ProcessCollector(registry=registry)
    try:
        server, _ = start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise VedetteError(f"--metrics {address}: cannot listen there: {cause}") from None
    try:
        shown = f"[{host}]" if ":" in host else host
        log.info("Metrics are at http://%s:%d/metrics", shown, server.server_port)
        yield server.server_port
    finally:
        server.shutdown()
        server.server_close()
