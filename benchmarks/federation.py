"""Federated training on the public tables: poison, skew and transfer. One seed, the defaults."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import vedette
from benchmarks.harness.bench import Bench
from benchmarks.harness.results import Table
from vedette.federate.alone import train_alone
from vedette.federate.gains import everyones_rows, judge, measure_gain, pooled
from vedette.federate.partition import partition
from vedette.federate.poison import POISONS
from vedette.federate.settings import AGGREGATORS, NETWORKS, Settings
from vedette.federate.simulation import poisons_for, simulate
from vedette.federate.site_data import TABLE, SiteData, read_site
from vedette.federate.transfer import transfer
from vedette.learn.options import TrainOptions
from vedette.learn.recipe import Recipe
from vedette.learn.supervised import train_supervised
from vedette.report.federation import gain_tables
from vedette.sources.options import TableOptions
from vedette.sources.reading import Reading

SEED, SITES = 0, 5
SKEWED = {
    "skew, NSL-KDD": "tables/nsl-kdd/KDDTrain+*",
    "skew, UNSW-NB15": "tables/unsw-nb15/UNSW_NB15_testing*",
}


def _read(*paths: Path) -> SiteData:
    return read_site(paths[0].name, Reading.of(paths), TABLE, TableOptions(), SEED)


def _poisoned(sites: Sequence[SiteData], aggregator: str, test: list[Path]) -> Iterator[str]:
    for poisons in {}, *(poisons_for(sites, 2, kind) for kind in POISONS):
        shared = simulate(sites, Settings(aggregator, binary=True), poisons).detector
        got = vedette.Model(shared).evaluate(test)
        yield f"{100 * got.binary_accuracy:.2f} / {100 * got.false_positive_rate:.2f}"


def _skewed(work: str, path: Path) -> Iterator[Table]:
    sites = partition(_read(path), SITES, 0.3, SEED)
    shared = simulate(sites, Settings()).detector
    train, rows = pooled([site.train for site in sites], shared), everyones_rows(sites, shared)
    network = Recipe("mlp", hidden=NETWORKS["mlp"][1])
    models = {
        "Federated": shared,
        "Pooled, same network": train_alone(train, SEED, network),
        "Pooled, `vedette train`": train_supervised(train, TrainOptions()).detector,
    }
    accuracies = [f"{judge(model, rows).accuracy:.2%}" for model in models.values()]
    yield Table(
        f"Dirichlet 0.3 {work}, {len(rows.labels):,} held-out rows:", [*models], [accuracies]
    )
    gains = [measure_gain(site, shared, transfer(shared, site, SEED), rows) for site in sites]
    _, *on_everyones_rows = gain_tables(gains)
    yield from (Table(f"{title}:", *table) for title, *table in on_everyones_rows)


def _transferred(sites: Sequence[SiteData], whole: SiteData) -> Iterator[Table]:
    history = simulate(sites, Settings(binary=True))
    filters, hidden = NETWORKS["cnn"]
    cnn = replace(history.record.plan.network, filters=filters, hidden=hidden)
    sizes = [f"{history.record.rounds[-1].site_bytes:,}", f"{2 * 4 * cnn.size:,}"]
    yield Table("Bytes that a site exchanges in a round:", ["Default", "The paper's CNN"], [sizes])
    test, lines = whole.validation.binary(), []
    for site in replace(whole, name="one site"), *partition(whole, SITES, None, SEED):
        result = transfer(history.detector, site, SEED)
        train = replace(site, rows=result.rows).train
        alone, head, own = (judge(m, test) for m in (result.alone, result.head, result.detector))
        figures = alone.accuracy, head.accuracy, own.accuracy, own.false_positive_rate
        lines.append([site.name, f"{len(train.labels):,}", *(f"{x:.2%}" for x in figures)])
    title = f"From BoT-IoT to the raw UNSW-NB15 samples, on {len(test.labels):,} held-out rows:"
    yield Table(title, ["Site", "Rows", "Alone", "Head", "Site's model", "False positives"], lines)


def run(bench: Bench) -> Iterator[Table]:
    if not bench.needs("Ray", bench.is_confined, "a network namespace"):
        return
    sites = [*map(_read, bench.public("tables/bot-iot/bot_part*"))]
    chosen = [name for name in AGGREGATORS if bench.wants(f"poison, {name}")]
    if sites and chosen and (test := bench.public("tables/bot-iot/Bot_test*")):
        title = "Five BoT-IoT sites, two of them poisoned; accuracy / false positives in percent:"
        lines = [[name, *_poisoned(sites, name, test)] for name in chosen]
        yield Table(title, ["Aggregator", "None", *map(str.title, POISONS)], lines)
    for work, pattern in bench.wanted(SKEWED):
        for path in bench.public(pattern):
            yield from _skewed(work, path)
    if sites and bench.wants("transfer") and (raw := bench.public("tables/unsw-nb15/UNSW-NB15_*")):
        yield from _transferred(sites, _read(*raw))
