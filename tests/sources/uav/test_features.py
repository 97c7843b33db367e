import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from vedette.compiler import Kernel
from vedette.sources.uav.features import FEATURES, feature_graph
from vedette.sources.uav.samples import SIGNALS

TIME = np.arange(200.0)
DURING = (TIME >= 100) & (TIME < 150)
HOVER = dict.fromkeys(SIGNALS, 0) | {"interval_s": 1, "fix_type": 3, "satellites": 19, "hdop": 0.7}
HOVER |= {"horizontal_accuracy_m": 1, "speed_accuracy_m_s": 0.2, "noise": 90}


@pytest.fixture(scope="module")
def kernel():
    return Kernel(feature_graph())


@pytest.fixture
def features(kernel):
    def features(**changed):
        signals = np.stack([np.broadcast_to(x, TIME.shape) for x in (HOVER | changed).values()], 1)
        return dict(zip(FEATURES, kernel(signals)[0].T, strict=True))

    return features


def test_a_quiet_flight_is_quiet_wherever_it_is_and_whatever_its_receiver(features):
    found = features(
        north_m=5000 + 10 * TIME, velocity_north_m_s=10, estimator_north_m_s=10, noise=150
    )
    for name, levels in FEATURES.items():
        assert found[name] == pytest.approx(levels[0] if levels else 19, abs=1e-4), name


def test_ratios_are_against_the_normal_which_trouble_does_not_become(features):
    found = features(satellites=19 - 10 * DURING, noise=90 + 50 * DURING)
    assert (found["satellites_ratio"][100], found["noise_ratio"][100]) == (0.5, 1.5)
    assert found["satellite_drop"][100] == pytest.approx(10 / 19)
    assert found["noise_ratio"][149] > 1.4 and found["lasting_satellite_drop"][149] > 0.45
    assert found["lasting_satellite_drop"][160] < 0.02


def test_a_harmless_change_becomes_the_normal(features):
    assert features(noise=90 + 50 * (TIME > 60))["noise_ratio"][-1] < 1.02


def test_satellites_lost_in_a_roll_are_no_drop(features):
    assert not features(satellites=19 - 10 * DURING, tilt_rad=2 * DURING)["satellite_drop"].any()


def test_a_missing_signal_gives_a_missing_feature(features):
    found = features(noise=np.nan, baro_altitude_m=np.where(DURING, np.nan, 0))
    assert np.isnan(found["noise_ratio"]).all()
    assert (np.isnan(found["altitude_gap_m"]) == DURING).all()


def test_an_offset_lasts_from_a_jump_until_the_jump_back(features):
    offset_m = features(east_m=300 * DURING)["position_offset_m"]
    assert np.flatnonzero(offset_m).tolist() == list(range(101, 150))
    assert offset_m[101] == pytest.approx(300, rel=0.01)


def test_neither_a_stray_fix_nor_the_end_of_a_drift_leaves_an_offset(features):
    assert not features(east_m=1e4 * (TIME == 100))["position_offset_m"].any()
    drift = features(east_m=3 * (TIME - 100) * DURING)
    assert not drift["position_offset_m"].any()
    assert 2.5 < drift["position_drift_m_s"][149] <= 3 and drift["position_drift_m_s"][150] == 0


def test_flying_on_while_the_link_is_down_is_no_jump(features):
    found = features(interval_s=np.where(TIME == 100, 20, 1), north_m=400 * (TIME >= 100))
    assert not found["recent_jumps"].any()


def test_the_time_without_a_fix_counts_only_after_the_first(features):
    place = np.where(DURING | (TIME < 20), np.nan, 0)
    without_fix_s = features(north_m=place, east_m=place)["without_fix_s"]
    assert without_fix_s[[19, 99, 100, 104, 150]].tolist() == [0, 0, 1, 5, 0]


@settings(max_examples=60)
@given(arrays(np.float32, (4, len(SIGNALS)), elements=st.floats(width=32)))
def test_no_sample_poisons_the_state(kernel, wild):
    calm = np.tile(np.array(list(HOVER.values()), np.float32), (3, 1))
    assert np.isfinite(kernel(np.vstack([calm, wild, calm]))[0][-1]).all()
