import html
import re
from datetime import UTC, datetime

import pytest

from tests.detect.samples import at, incident
from tests.report.cases import HOSTILE
from vedette.detect import Reason
from vedette.report.timeline import time_axis, timeline_page


def text(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", page.partition("<body>")[2])).split())


def test_each_incident_lies_where_its_times_are():
    flood = incident(class_name="SYN flood", first_seen=at(20), last_seen=at(35), sources=900)
    page = timeline_page([flood, incident()], "eth0", {"port scan": 3, "SYN flood": 1})
    # The axis runs from 22:13:20 to 22:14:00.
    assert re.findall(r'href="#incident-\d" style="(.*?)"', page) == [
        "left:0.0%;width:2.5%",
        "left:50.0%;width:37.5%",
    ]
    for words in (
        "4 incidents, over 35 s",
        "shows 2 of them",
        "SYN flood from 900 hosts to 10.0.0.2",
    ):
        assert words in text(page)


@pytest.mark.parametrize("length_s", [0, 0.01, 59, 3599, 86_400, 10**7, 10**10])
def test_the_axis_covers_any_period_with_a_few_distinct_labels(length_s):
    axis = time_axis(at(0), at(length_s))
    assert axis.low <= at(0).timestamp() <= at(length_s).timestamp() < axis.high
    assert 2 <= len({label for _, label in axis.ticks}) == len(axis.ticks) <= 6


def test_no_incidents_no_times_and_absurd_times_all_give_a_page():
    assert "No incident" in text(timeline_page([], "quiet.pcap"))
    undated = incident(first_seen=None, last_seen=None, src_ip=None, dst_ip=None)
    assert "The input has no times" in text(timeline_page([undated], "flows.csv"))
    ever = incident(first_seen=datetime.min.replace(tzinfo=UTC), last_seen=at(10**15))
    assert "2 incidents" in text(timeline_page([undated, ever], "damaged.pcap"))


@pytest.mark.parametrize("name", HOSTILE, ids=range(len(HOSTILE)))
def test_markup_in_names_stays_text(name):
    def page(word):
        texts = dict.fromkeys(("class_name", "origin", "src_ip", "protocol"), word)
        found = incident(**texts, reasons=(Reason(word, word, word),), details={"note": [word]})
        return timeline_page([found], word + "!")

    def tags(page):
        return re.findall(r"<(/?\w+)|\s(\w+)=[\"']", page)

    assert tags(page(name)) == tags(page("plain"))
    assert text(page(name)).count(name) == text(page("plain")).count("plain")
