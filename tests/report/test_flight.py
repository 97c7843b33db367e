import re

import vedette
from tests.flights import gps_frame, link, samples_of, span_s, tlog
from vedette.report.flight import _WORDS, flight_page
from vedette.simulate.uav import write
from vedette.sources.uav.features import FEATURES


def test_the_page_marks_each_incident_and_fetches_nothing(tmp_path):
    write(path := tmp_path / "<img src=x>.ulg", 150, seed=0)
    (incident,) = vedette.detect(path)
    page = flight_page(samples_of(path), [incident], str(path))
    assert f"<b>{incident.class_name}</b> from {span_s(incident)[0]:.1f} s" in page
    assert page.count('<polyline class="line band"') == page.count('class="plot"') - 1 >= 4
    assert page.count('<polyline class="line alarm"') == 1
    assert "Signs: " in page and incident.reasons[0].feature not in page
    assert not re.search(r"<img|<script|<link|https?:|url\(|\bnan\b", page)


def test_every_reason_has_plain_words():
    assert set(_WORDS) == {name for name, levels in FEATURES.items() if levels}


def test_a_flight_that_never_had_a_fix_has_no_track(tmp_path, caplog):
    (path := tmp_path / "a.tlog").write_bytes(tlog([gps_frame(link(), 5, fix=1, satellites=0)]))
    page = flight_page(samples_of(path), [], "a.tlog")
    assert "No incident in 1 flight" in page and "Track" not in page and "Satellites" in page
    assert "100% of the samples have no 3D fix" in page
    assert "a.tlog: never has a 3D fix" in caplog.text


def test_a_report_of_no_data_does_not_read_as_safe():
    page = flight_page([], [], "udp:127.0.0.1:14550")
    assert "<h1>No GPS data: nothing was checked</h1>" in page and "No incident" not in page
