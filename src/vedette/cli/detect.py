import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from vedette import api, kinds
from vedette.cli.options import BuiltInOrModel, Report, open_output
from vedette.console import log
from vedette.detect import Incident
from vedette.detect.alert_log import AlertLog
from vedette.detect.eve import EveLines
from vedette.detect.service import reload, serving
from vedette.detect.tally import Tally, summary
from vedette.detect.terminal import report_line, show_incidents
from vedette.detect.watch import Watch
from vedette.errors import UsageError, VedetteError
from vedette.graph import Detector
from vedette.kinds.content import DESCRIPTIONS
from vedette.sources.damage import Damage
from vedette.sources.reading import Reading


def detect(
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[INPUT]...", help="Captures, logs or tables: files, folders or -."),
    ] = None,
    interface: Annotated[
        str | None,
        typer.Option(
            "--interface",
            "-i",
            metavar="INTERFACE",
            help="Watch a network interface; for drones, udp:HOST:PORT or a serial device.",
        ),
    ] = None,
    model: BuiltInOrModel = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Write EVE lines here; live input appends."
        ),
    ] = None,
    bpf: Annotated[
        str | None,
        typer.Option("--filter", metavar="BPF", help="With -i: which packets, as for tcpdump."),
    ] = None,
    follow: Annotated[
        bool,
        typer.Option(
            "--follow",
            help="Keep reading Zeek or Suricata logs as they grow; with -o, a restart resumes.",
        ),
    ] = False,
    allow: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Addresses or rules that raise no incident.")
    ] = None,
    report: Report = None,
    metrics: Annotated[
        str | None,
        typer.Option(
            metavar="[HOST:]PORT", help="Serve Prometheus metrics; on loopback by default."
        ),
    ] = None,
) -> None:
    """Find incidents in traffic, logs, flights or tables.

    A terminal gets them for people to read; a pipe or -o gets EVE lines.

    \b
    Examples:
      vedette detect capture.pcap --report incidents.html
      vedette detect -i eth0 -o eve.json
      vedette detect --follow conn.log -o alerts.json
      vedette detect flows.csv -m model.vdt
    """
    for_people = output is None and sys.stdout.isatty()
    output = None if str(output) == "-" else output
    if output and report and output.resolve() == report.resolve():
        raise UsageError(f"{report}: cannot be both the output and the report")
    if output:
        api.check_destination(output, inputs, model, allow)
    if report:
        api.check_report_destination(report, inputs, model, allow)
    if (interface or follow) and hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # there is nothing to reload yet
    reading, watch = api.start_watch(inputs or None, model, interface, bpf, follow, allow)
    kind, tally = watch.detector.source, Tally()
    eve = EveLines(model.name if model else f"builtin:{kind}")
    if follow and output and (output.is_file() or not output.exists()):
        watch.bookmarks = Path(f"{output}.bookmark")
    damage = Damage()
    found = _tallied(reading, watch, tally, damage)
    with ExitStack() as running:
        if metrics is not None:
            from vedette.detect.metrics import serve_metrics

            running.enter_context(serve_metrics(metrics, watch, tally))
        # A table ends before its first incident is known, even if it comes through a pipe.
        if reading.is_live and kind != kinds.TABLE:
            alerts = running.enter_context(closing(AlertLog(output, watch.counts)))
            path = kinds.model_path(model) if model else None
            check = partial(_check_replacement, path, reading, kind)
            running.enter_context(serving(watch, alerts, partial(reload, watch, path, check)))
            for incident in found:
                alerts.write(report_line(incident) if for_people else eve.line(incident))
        elif for_people:
            show_incidents(incident for incident in found if incident.ended)
        else:
            with open_output(output) as file:
                file.writelines(map(eve.line, found))
        if kind != kinds.TABLE:
            log.info("%s", summary(watch.counts, tally))
        if report:
            api.write_report(report, _page(reading, kind, tally))
    damage.raise_if_any()


def _tallied(reading: Reading, watch: Watch, tally: Tally, damage: Damage) -> Iterator[Incident]:
    """An error that comes after some incidents waits in `damage`, so that they are not lost."""
    with damage, reading.progress():
        for incident in api.watch_for(reading, watch):
            tally.add(incident)
            yield incident
    if not tally.begun:
        damage.raise_if_any()


def _check_replacement(path: Path | None, reading: Reading, kind: str, detector: Detector) -> None:
    if detector.source != kind:
        found, wanted = (DESCRIPTIONS[name] for name in (detector.source, kind))
        raise VedetteError(f"{path}: is a model for {found}, and the input is {wanted}")
    if check := getattr(kinds.module(kind), "check", None):
        check(reading, detector)


def _page(reading: Reading, kind: str, tally: Tally) -> str:
    if own := getattr(kinds.module(kind), "report", None):
        return own(reading, tally.kept, reading.name)
    from vedette.report.timeline import timeline_page

    return timeline_page(tally.kept, reading.name, tally.ended)
