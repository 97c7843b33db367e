import numpy as np
import pytest

import vedette
from tests.flights import gps_frame, link, northward, samples_of, span_s, tlog, ulog
from vedette.errors import VedetteError
from vedette.learn.uav.dataset import load_flights
from vedette.simulate.uav import write
from vedette.sources.options import TableOptions
from vedette.sources.reading import Reading
from vedette.sources.uav.samples import SIGNALS


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flights")
    write(folder / "train.ulg", 40_000, seed=1)
    write(folder / "new.ulg", 8_000, seed=2)
    return folder


@pytest.fixture(scope="module")
def trained(logs):
    return vedette.train(logs / "train.ulg", family="boosted", epochs=25, max_size="36KB")


def test_validation_takes_whole_flights_with_every_class(logs):
    flights = load_flights(Reading.of(logs / "train.ulg"), TableOptions(), seed=0)
    data = flights.data
    assert all(part.all() or not part.any() for part in np.split(data.held_out, flights.starts[1:]))
    assert set(data.labels[data.held_out]) == set(data.labels[~data.held_out]) == {0, 1, 2, 3}


def test_a_model_fits_its_budget_with_its_features_and_judges_new_flights(logs, trained):
    trained.save(logs / "m.vdt")
    assert (logs / "m.vdt").stat().st_size <= 36 * 1024
    metrics = vedette.load(logs / "m.vdt").evaluate(logs / "new.ulg")
    assert metrics.detection_rate > 0.7 and metrics.false_positive_rate < 0.03


def test_a_model_takes_raw_samples(logs, trained):
    assert tuple(entry.name for entry in trained.detector.inputs) == SIGNALS
    first = samples_of(logs / "new.ulg")[0]
    classes = np.array(trained.classes)[trained.scores(first.signals).argmax(axis=1)]
    assert (classes == trained.predict(logs / "new.ulg")[: len(first)]).mean() > 0.98
    assert len(set(classes)) > 1


def test_a_budget_too_small_for_the_features_is_refused(logs):
    with pytest.raises(VedetteError, match="the features alone take"):
        vedette.train(logs / "new.ulg", max_size="8KB")


def test_one_flight_is_validated_on_its_own_end_with_a_warning(tmp_path, caplog):
    (tmp_path / "a.ulg").write_bytes(ulog(sensor_gps=northward(100)))
    (tmp_path / "rules.csv").write_text("start,end,label\n150,199,jamming\n")
    reading = Reading.of(tmp_path / "a.ulg", labels=tmp_path / "rules.csv")
    data = load_flights(reading, TableOptions(), seed=0).data
    assert data.labels.tolist() == [0] * 50 + [1] * 50
    assert np.flatnonzero(data.held_out).tolist() == [*range(40, 50), *range(90, 100)]
    assert "Too few flights" in caplog.text


@pytest.mark.parametrize("span", ["120,", "120,200", "2023-11-14T22:13:20.020Z,"])
def test_labels_are_ranges_of_the_logs_clock_or_of_dates(tmp_path, span):
    (tmp_path / "a.tlog").write_bytes(tlog(gps_frame(link(), 100 + n) for n in range(30)))
    (tmp_path / "a.tlog.labels.csv").write_text(f"start,end,label\n{span},jamming\n")
    data = load_flights(Reading.of(tmp_path / "a.tlog"), TableOptions(), seed=0).data
    assert data.labels.tolist() == [0] * 20 + [1] * 10


def test_a_model_of_one_benign_flight_finds_both_real_attacks(shared):
    flights = shared / "uav/attack-dataset"
    model = vedette.train(flights / "benign", benign_only=True)
    for name, onset_s in ("jamming", 504.8), ("spoofing", 375.7):
        (incident,) = vedette.detect(flights / name, model=model)
        assert 0 <= span_s(incident)[0] - onset_s <= 3
