import numpy as np
import polars as pl
import pytest

from vedette.errors import VedetteError
from vedette.federate.agreement import agree
from vedette.federate.settings import Settings
from vedette.federate.site_data import read_site, shared_features
from vedette.federate.summary import QUANTILES, ClassSummary, ColumnSummary, summarise
from vedette.sources.options import TableOptions
from vedette.sources.reading import Reading


def site_of(frame):
    return read_site("site", Reading.of(frame), "table", TableOptions(), 0)


def plan_of(*frames, **settings):
    settings = Settings(**settings)
    return agree([summarise(site_of(frame), settings.binary) for frame in frames], settings)


def test_no_single_rows_value_is_in_a_summary(flows):
    secret = {"src_bytes": 987_654_321, "state": "secret-state", "label": "secret-class"}
    odd = flows.head(4).with_columns(**{name: pl.lit(value) for name, value in secret.items()})
    site = site_of(pl.concat([flows, odd], how="vertical_relaxed"))
    summary = summarise(site, False)
    assert "secret" not in summary.model_dump_json()
    columns = {column.name: column for column in summary.columns}
    assert max(columns["src_bytes"].quantiles) < 2 * flows["src_bytes"].max() < 987_654_321
    octaves = np.log2([value for value in columns["duration"].quantiles if value])
    assert 2 * octaves == pytest.approx(np.rint(2 * octaves))


@pytest.mark.parametrize("lie", [(-1e29, 1e29), (1e28, 1e29), (0, 1e-30)])
def test_a_lying_site_cannot_wreck_the_encoding_or_the_classes(sites, whole, lie):
    honest = [summarise(site, False) for site in sites]
    quantiles = tuple(np.linspace(*lie, QUANTILES))
    columns = [
        ColumnSummary(name=c.name, quantiles=quantiles, has_gaps=True) for c in honest[0].columns
    ]
    classes = [
        ClassSummary(name=c.name, is_benign=not c.is_benign, share=1) for c in honest[0].classes
    ]
    liar = honest[0].model_copy(
        update={"columns": [*columns, ColumnSummary(name="junk")], "classes": classes, "label": "x"}
    )
    true, told = agree(honest, Settings()), agree([liar, *honest[1:]], Settings())
    assert (told.inputs, told.classes, told.label) == (true.inputs, true.classes, "label")
    rows = shared_features(whole.rows, true.inputs)
    assert np.abs(told.encoding.standardized(rows) - true.encoding.standardized(rows)).mean() < 0.15


def test_one_site_cannot_make_a_name_benign_or_send_a_vanishing_share(sites):
    liar, *honest = (summarise(site, False) for site in sites)
    claim = ClassSummary(name="ransomware", is_benign=True, share=1)
    liar = liar.model_copy(update={"classes": (*liar.classes, claim)})
    assert agree([liar, *honest], Settings()).benign_labels == ("benign",)
    with pytest.raises(ValueError, match="share"):
        ClassSummary(name="x", is_benign=False, share=5e-324)


def test_a_small_site_tells_no_quantiles(flows):
    assert not any(column.quantiles for column in summarise(site_of(flows.head(40)), False).columns)


def test_sites_with_different_classes_and_spellings_get_one_list(flows):
    benign, scans, floods = (
        flows.filter(label=name) for name in ("benign", "port scan", "SYN flood")
    )
    frames = (
        pl.concat([benign, scans]),
        pl.concat(
            [
                benign.with_columns(label=pl.lit("Normal")),
                scans.with_columns(label=pl.lit("Port_Scan")),
            ]
        ),
        floods.rename({"src_bytes": "Src Bytes"}),
        benign,
    )
    plan = plan_of(*frames)
    assert plan.classes == ("benign", "port scan", "SYN flood")
    assert "src_bytes" in [entry.name for entry in plan.inputs]
    assert plan.shares[2] == pytest.approx(1 / 4)
    assert plan_of(*frames, binary=True).classes == ("benign", "attack")


def test_a_column_far_from_zero_keeps_its_spread(flows):
    frame = flows.with_columns(level=5_000 + pl.col("src_port") % 7)
    plan = plan_of(frame)
    at = [c.name for c in plan.columns if c.scale].index("level")
    values = plan.encoding.standardized(shared_features(site_of(frame).rows, plan.inputs))[:, at]
    assert 0.5 < values.std() < 2


def test_sites_with_nothing_to_learn_are_told_why(flows):
    with pytest.raises(VedetteError, match="every row at every site is benign"):
        plan_of(flows.filter(label="benign"))
    with pytest.raises(VedetteError, match="is benign\\? Say so with --benign"):
        plan_of(flows.filter(pl.col("label") != "benign"))
    with pytest.raises(VedetteError, match="a numeric column in common"):
        plan_of(flows.select("src_bytes", "label"), flows.select("dst_bytes", "label"))


def test_a_column_that_varies_at_few_sites_keeps_its_values_apart(flows):
    varied, constant = flows.with_columns(x=pl.col("src_bytes")), flows.with_columns(x=0)
    plan = plan_of(varied, constant, constant)
    values = plan.encoding.standardized(shared_features(site_of(varied).rows, plan.inputs))[:, -1]
    assert len(np.unique(values)) > 100


def test_a_site_that_cannot_train_adds_no_classes(flows):
    apart = flows.rename(lambda name: name if name == "label" else f"own {name}")
    apart = apart.with_columns(pl.col("label").replace("port scan", "worm"))
    assert plan_of(flows, flows, apart).classes == plan_of(flows, flows).classes
