import os
from collections import Counter
from threading import Event

import pytest

from tests.sources.flow_logs.samples import conn, event, header, objects, rows, tsv
from vedette.sources.flow_logs import is_flow_log, read_looks, reader
from vedette.sources.reading import Reading


def to(*ports):
    return [conn(ports=(40_000, port)) for port in ports]


class Follower:
    def __init__(self, path, follow=True):
        self.stop, self.counts = Event(), Counter()
        self.batches = read_looks(Reading.of(path).streams, follow, self.stop, self.counts)

    def ports(self):
        """Those that come before the next empty batch."""
        found = []
        while len(looks := next(self.batches)[1]):
            found += list(looks["dst_port"])
        return found


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_POLL_S", 0)
    return tmp_path / "conn.log"


def test_an_empty_log_is_followed_and_half_a_line_waits_for_its_end(path):
    path.touch()
    log, text = Follower(path), tsv(*to(1, 2))
    assert log.ports() == []
    append(path, text[:40])
    assert log.ports() == []
    append(path, text[40:-3])
    assert log.ports() == [1]
    append(path, text[-3:])
    assert log.ports() == [2]
    assert +log.counts == {"flows": 2}


def test_rotation_loses_no_line_of_the_old_file_or_the_new(path):
    path.write_text(tsv(*to(1)))
    log, old = Follower(path), path.with_suffix(".1")
    assert log.ports() == [1]
    path.rename(old)
    assert log.ports() == []
    path.touch()
    assert log.ports() == []
    append(old, rows(*to(2)))
    append(path, tsv(dict(reversed(to(3)[0].items()))))
    assert log.ports() == [2, 3]


@pytest.mark.parametrize("hole", ["", "\0" * 700], ids=["appending writer", "seeking writer"])
def test_a_truncated_log_is_read_again_even_if_it_has_outgrown_its_old_size(path, hole):
    path.write_text(objects(*to(1, 2)))
    log = Follower(path)
    assert log.ports() == [1, 2]
    path.write_text(hole + objects(*to(3, 4, 5)))
    assert log.ports() == [3, 4, 5]


def test_a_clock_that_is_set_back_does_not_make_every_later_look_late(path):
    path.touch()
    log, clocks_s = Follower(path), []
    for time_s in (9000, 8700, 1000, 1010):
        append(path, objects(conn(ts=time_s)))
        clocks_s += list(next(log.batches)[1]["look_clock_us"] // 10**6)
    assert clocks_s == [9000, 8700, 9000 + 86_400, 9010 + 86_400]


def test_a_folder_s_other_logs_are_passed_over_and_stopping_takes_the_last_lines(path, caplog):
    caplog.set_level("INFO", "vedette")
    path.write_text(header())
    path.with_name("dns.log").write_text(tsv({"ts": 1, "id.orig_h": "::1", "query": "a"}))
    path.with_name("stderr.log").touch()
    log = Follower(path.parent)
    assert log.ports() == []
    assert [name in caplog.text for name in ("conn.log", "dns.log", "stderr.log")] == [0, 1, 1]
    append(path, rows(*to(7)))
    log.stop.set()
    assert [(name, *looks["dst_port"]) for name, looks in log.batches] == [(str(path), 7)]


@pytest.mark.parametrize("start", [header(), objects(event(event_type="stats"))], ids=range(2))
def test_a_quiet_pipe_is_recognised_and_its_flows_come_at_once(start):
    source, sink = os.pipe()
    with os.fdopen(source), os.fdopen(sink, "w", buffering=1) as writer:
        writer.write(start)
        (stream,) = Reading.of(f"/dev/fd/{source}").streams
        assert is_flow_log(stream)
        stop = Event()
        batches = read_looks([stream], False, stop, Counter())
        assert len(next(batches)[1]) == 0
        writer.write(objects(*to(9)))
        assert list(next(batches)[1]["dst_port"]) == [9]
        stop.set()
        assert not any(len(looks) for _, looks in batches)
