"""Federated training on the public tables: accuracy, poison, skew, transfer, bytes and time.

    python benchmarks/federate.py TABLES_DIR [poison|skew|transfer|scale]...

TABLES_DIR holds bot-iot/, nsl-kdd/ and unsw-nb15/.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from processes import VEDETTE, run

import vedette
from vedette.console import print_table
from vedette.federate.alone import train_alone
from vedette.federate.gains import everyones_rows, judge, measure_gain, pooled
from vedette.federate.partition import partition
from vedette.federate.poison import POISONS
from vedette.federate.settings import AGGREGATORS, NETWORKS, Settings
from vedette.federate.simulation import poisons_for, simulate
from vedette.federate.site_data import TABLE, read_site
from vedette.federate.transfer import transfer
from vedette.learn.options import TrainOptions
from vedette.learn.recipe import Recipe
from vedette.learn.supervised import train_supervised
from vedette.report.federation import gain_tables
from vedette.sources.options import TableOptions
from vedette.sources.reading import Reading

SEED = 0


def read(*paths):
    return read_site(paths[0].name, Reading.of(paths), TABLE, TableOptions(), SEED)


def bot_files(tables):
    return sorted(tables.glob("bot-iot/bot_part*"))


def on_bot_test(tables, detector):
    metrics = vedette.Model(detector).evaluate(list(tables.glob("bot-iot/Bot_test*")))
    return f"{metrics.binary_accuracy:.2%} / {metrics.false_positive_rate:.2%}"


def poison(tables, aggregators):
    sites = list(map(read, bot_files(tables)))
    print("Bot_test, accuracy / false positives, with two of five sites poisoned")
    for aggregator in aggregators:
        settings, cells = Settings(aggregator, binary=True), []
        for poisons in ({}, *(poisons_for(sites, 2, kind) for kind in POISONS)):
            try:
                cells.append(on_bot_test(tables, simulate(sites, settings, poisons).detector))
            except vedette.VedetteError as error:
                cells.append(str(error))
        print_table(["Aggregator", "none", *POISONS], [[aggregator, *cells]])


def skew(tables, _):
    for pattern in "nsl-kdd/KDDTrain+*", "unsw-nb15/UNSW_NB15_testing*":
        sites = partition(read(*tables.glob(pattern)), 5, 0.3, SEED)
        shared = simulate(sites, Settings()).detector
        train, rows = pooled([site.train for site in sites], shared), everyones_rows(sites, shared)
        models = {
            "federated": shared,
            "pooled, same network": train_alone(
                train, SEED, Recipe("mlp", hidden=NETWORKS["mlp"][1])
            ),
            "pooled, vedette train": train_supervised(train, TrainOptions()).detector,
        }
        print(f"{pattern}, Dirichlet 0.3, {len(rows.labels):,} held-out rows")
        print_table(list(models), [[f"{judge(m, rows).accuracy:.2%}" for m in models.values()]])
        gains = [measure_gain(s, shared, transfer(shared, s, SEED), rows) for s in sites]
        for title, header, cells in gain_tables(gains):
            print(title)
            print_table(header, cells)


def to_unsw(tables, _):
    history = simulate(list(map(read, bot_files(tables))), Settings(binary=True))
    plan, shared = history.record.plan, history.detector
    cnn = replace(plan.network, filters=NETWORKS["cnn"][0], hidden=NETWORKS["cnn"][1])
    print(f"Bytes a site a round: {history.record.rounds[-1].site_bytes:,}")
    print(f"The paper's CNN on the same inputs, weights alone: {2 * 4 * cnn.size:,}")
    whole = read(*sorted(tables.glob("unsw-nb15/UNSW-NB15_*")))
    test, rows = whole.validation.binary(), []
    for site in replace(whole, name="one site"), *partition(whole, 5, None, SEED):
        result = transfer(shared, site, SEED)
        train = replace(site, rows=result.rows).train
        alone, head, own = (judge(m, test) for m in (result.alone, result.head, result.detector))
        figures = alone.accuracy, head.accuracy, own.accuracy, own.false_positive_rate
        rows.append([site.name, f"{len(train.labels):,}", *(f"{x:.2%}" for x in figures)])
    print(f"From BoT-IoT to the raw UNSW-NB15 samples, {len(test.labels):,} held-out rows")
    print_table(["Site", "Rows", "Alone", "Head", "Site's model", "False positives"], rows)


def scale(tables, _, counts=(5, 25, 100)):
    """The whole command, with every site's own model. The rows are the same at every size."""
    with tempfile.TemporaryDirectory() as folder:
        command = *VEDETTE, "federate", "simulate", *bot_files(tables), "--binary"
        for count in counts:
            cost = run([*command, "--sites", count, "-o", model := Path(folder, "shared.vdt")])
            figures = on_bot_test(tables, vedette.load(model).detector)
            print(
                f"{count} sites: {cost.wall_s:.0f} s, {cost.cpu_s:.0f} CPU s, {figures}", flush=True
            )


PARTS = {"poison": poison, "skew": skew, "transfer": to_unsw, "scale": scale}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--aggregators", nargs="+", choices=AGGREGATORS, default=AGGREGATORS[:2])
    given = parser.parse_args()
    for part in given.parts or PARTS:
        PARTS[part](given.tables, given.aggregators)
