import numpy as np
import pytest

from tests.report.cases import dataset, kernel, linear
from vedette.evaluate.robustness import measure_robustness, powers
from vedette.graph import Input

POWERS = {
    (1, 0): "src_bytes,sbytes,smean,orig_ip_bytes,Fwd Packet Length Max,TotLen Fwd Pkts,"
    "Average Packet Size,Subflow Fwd Byts,TotBytes,frame.len,src_to_dst_bytes",
    (2, 0): "Packet Length Variance",
    (0, 1): "duration,dur,Flow IAT Mean,Bwd IAT Max,Idle Min,Active Mean,Sintpkt,dinpkt,Sjit",
    (1, -1): "Flow Bytes/s,Flow Byts/s,Sload,bytes_per_second",
    (0, -1): "Fwd Packets/s,rate,drate,Dload,packet_rate",
    (0, 0): "dst_bytes,dbytes,dmean,resp_bytes,response_body_len,Bwd Packet Length Max,DstBytes,"
    "Fwd Header Length,Init_Win_bytes_forward,min_seg_size_forward,missed_bytes,src_packets,"
    "serror_rate,dst_host_same_src_port_rate,dst_port,sttl,tcprtt,mean,during",
}


@pytest.mark.parametrize("expected", POWERS)
def test_sizes_timings_and_rates_are_known_by_name(expected):
    assert [name for name in POWERS[expected].split(",") if powers(Input(name)) != expected] == []


def test_categories_are_never_scaled_and_bot_iot_has_unmarked_durations():
    assert powers(Input("size", ("small", "large"))) == (0, 0)
    assert powers(Input("mean"), "BoT-IoT") == (0, 1)


def robustness(data, weights, bias):
    detector = linear(data, weights, bias)
    return measure_robustness(detector, kernel(detector), data, 10_000)


def test_padding_hides_attacks_as_they_pass_the_limit():
    sizes = [0, 30, 60, 95, 50]
    data = dataset(sizes, [1, 1, 1, 1, 0], inputs=["src_bytes"], weights=[1, 2, 3, 4, 99])
    (padding,) = robustness(data, [-1], 100).evasions
    assert (padding.name, padding.columns) == ("padding", ("src_bytes",))
    assert padding.detection_rates == pytest.approx((1, 0.6, 0.6, 0.3, 0.1, 0.1))
    assert padding.changed_share == pytest.approx(0.9)


def test_a_byte_rate_rises_with_padding_falls_with_delay_and_is_kept_by_both():
    data = dataset([80, 180], [1, 1], inputs=["Flow Bytes/s"])
    assert {e.name: e.detection_rates for e in robustness(data, [1], -100).evasions} == {
        "padding": (0.5, 0.5, 1, 1, 1, 1),
        "delay": (0.5, 0.5, 0.5, 0, 0, 0),
        "both": (0.5,) * 6,
    }


@pytest.mark.filterwarnings("error")
def test_missing_negative_and_huge_values_keep_their_verdicts():
    data = dataset([np.nan, -1, np.inf, 3e38], [1] * 4, inputs=["duration"])
    (delay,) = robustness(data, [1], 1.2).evasions
    assert (delay.detection_rates, delay.changed_share) == ((1,) * 6, 0.25)


def test_there_may_be_nothing_to_change():
    assert robustness(dataset([1], [1]), [1], 0).evasions == ()
    assert robustness(dataset([1], [0], inputs=["duration"]), [1], 0) is None
