"""The steps that the `federate` commands share."""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vedette import api, kinds
from vedette.cli.options import check_outputs
from vedette.console import listing, log, print_table
from vedette.errors import UsageError, VedetteError, needs_extra
from vedette.graph import Detector, file
from vedette.model import labelled, names
from vedette.sources.options import TableOptions
from vedette.units import format_size, parse_seconds, parse_share, parse_size

if TYPE_CHECKING:
    from vedette.federate.gains import Gain
    from vedette.federate.history import Record
    from vedette.federate.site_data import SiteData
    from vedette.sources import Dataset


class SiteWork:
    """What three commands do for a site. Each hands over its arguments by name, as `locals()`."""

    def __init__(self, given: dict[str, Any]) -> None:
        from vedette.learn.results import Budget

        self.given = given = dict(given)
        limits = (parse_size, "max_size"), (parse_seconds, "max_latency"), (parse_share, "max_fpr")
        asked: list[Any] = [given[name] and parse(given[name]) for parse, name in limits]
        self.budget = Budget(*asked) if any(limit is not None for limit in asked) else None
        self.inputs = given["inputs"], given["labels"], given.get("model")
        check_outputs(given["output"], given["report"], *self.inputs)
        with needs_extra("federate"):  # before the long work
            for module in ("flwr", "torch", "lightgbm"):
                if not find_spec(module):
                    raise ModuleNotFoundError(name=module)

    def read(self, name: str, paths: list[Path]) -> SiteData:
        from vedette.federate.site_data import read_site

        given = self.given
        reading = labelled(paths, given["label"], given["labels"], given["benign"])
        wanted = given["source"] and kinds.named(given["source"])
        kind = kinds.choose(reading, wanted, liked=None if given["labels"] else kinds.TABLE)
        lists: dict[str, Any] = {n: names(given[n]) for n in ("benign", "features", "keep", "drop")}
        return read_site(name, reading, kind, TableOptions(given["label"], **lists), given["seed"])

    def read_each(self, paths: dict[str, Path]) -> list[SiteData]:
        """A site whose file is of no use is left out."""
        sites = []
        for name, path in paths.items():
            try:
                sites.append(self.read(name, [path]))
            except VedetteError as error:
                if isinstance(error, UsageError) or not path.exists():
                    raise
                log.warning("left out %s: %s", name, error)
        if not sites:
            raise VedetteError("no site has rows to train on, so no model was written")
        return sites

    def finish(
        self, own: SiteData, shared: Detector, output: Path, everyone: Dataset | None = None
    ) -> Gain:
        from vedette.federate.gains import measure_gain
        from vedette.federate.transfer import describe, transfer

        api.check_model_destination(output, *self.inputs)
        result = transfer(shared, own, self.given["seed"], binary=self.given.get("binary", False))
        describe(own.name, result)
        gain = measure_gain(own, shared, result, everyone)
        save(gain.transfer.detector, output)
        return gain

    def distil(self, gain: Gain, output: Path) -> None:
        if self.budget:
            from vedette.federate.student import distil

            student = distil(gain.transfer, self.budget, self.given["seed"])
            save(student, beside(output, "student"))

    def distil_each(self, gains: list[Gain], output: Path) -> None:
        """One site's failure does not cost the others their students."""
        failures = []
        for gain in gains:
            try:
                self.distil(gain, beside(output, gain.name))
            except VedetteError as error:
                failures.append(f"{gain.name}: {error}")
        if failures:
            raise VedetteError(f"no student for {listing(failures, 3)}")


def beside(output: Path, name: str) -> Path:
    return output.with_name(f"{output.stem}.{name}.vdt")


def save(detector: Detector, path: Path) -> None:
    file.save(detector, path)
    log.info("Wrote %s (%s)", path, format_size(len(file.to_bytes(detector))))


def conclude(
    output: Path,
    report: Path | None,
    record: Record | None,
    gains: list[Gain],
    poisons: dict[str, str] | None = None,
) -> None:
    from vedette.report.federation import federation_page, gain_tables, unjudged_note

    for title, header, rows in gain_tables(gains):
        print(f"\n{title}", file=sys.stderr)
        print_table(header, rows, file=sys.stderr)
    if note := unjudged_note(gains):
        log.info("%s", note)
    if report:
        api.write_report(report, federation_page(output.name, record, gains, poisons or {}))
        log.info("Wrote %s", report)
