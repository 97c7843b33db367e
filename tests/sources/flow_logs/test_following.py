import fcntl
import gzip
import os
from collections import Counter
from threading import Event

import pytest

from tests.sources.flow_logs.samples import conn, event, header, objects, rows, tsv
from vedette.sources.flow_logs import is_flow_log, reader
from vedette.sources.reading import Reading


def to(*ports):
    return [conn(ports=(40_000, port)) for port in ports]


class Follower:
    def __init__(self, path, bookmarks=None):
        self.stop, self.counts = Event(), Counter()
        source = reader.Reader(self.stop, self.counts, bookmarks)
        self.batches = source.read(Reading.of(path).streams, follow=True)

    def column(self, name):
        """Of the looks that come before the next empty batch, which then count as judged."""
        found = []
        while len((looks := next(self.batches)).flows):
            found += list(looks.flows[name])
        if looks.when_judged:
            looks.when_judged()
        return found

    def ports(self):
        return self.column("dst_port")

    def finish(self):
        self.stop.set()
        return self.ports()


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
        clocks_s += [clock_us // 10**6 for clock_us in log.column("look_clock_us")]
    assert clocks_s == [9000, 8700, 9000 + 86_400, 9010 + 86_400]


def test_a_folder_s_other_logs_are_passed_over_and_stopping_takes_the_last_lines(path, caplog):
    caplog.set_level("INFO", "vedette")
    path.write_text(header())
    path.with_name("dns.log").write_text(tsv({"ts": 1, "id.orig_h": "::1", "query": "a"}))
    path.with_name("stderr.log").touch()
    log = Follower(path.parent)
    assert log.ports() == []
    assert [name in caplog.messages[0] for name in ("conn.log", "dns.log", "stderr.log")] == [
        0,
        1,
        1,
    ]
    append(path, rows(*to(7)))
    log.stop.set()
    assert [(looks.stream, *looks.flows["dst_port"]) for looks in log.batches] == [(0, 7), (0,)]


def test_a_restart_goes_on_from_the_middle_of_a_line_under_the_header_in_force(path, caplog):
    bookmarks, turned = path.with_name("marks"), [dict(reversed(r.items())) for r in to(2, 3, 4)]
    text = tsv(*to(1)) + tsv(*turned)
    path.write_text(text[: -len(rows(turned[2])) - 9])
    log = Follower(path, bookmarks)
    assert log.ports() == [1, 2]
    path.write_text(text + "bad\n")
    assert Follower(path, bookmarks).finish() == [3, 4]
    assert "line 13: is not a whole record" in caplog.text
    assert Follower(path, bookmarks).finish() == []


def test_a_restart_repeats_what_was_read_but_not_judged(path):
    path.write_text(objects(*to(1)))
    log = Follower(path, bookmarks := path.with_name("marks"))
    log.stop.set()
    assert sum(len(looks.flows) for looks in log.batches) == 1
    assert Follower(path, bookmarks).finish() == [1]


@pytest.mark.parametrize("ports", [[7], [7, 8], [7, 8, 9]])
def test_a_log_that_was_rotated_between_runs_is_read_from_its_start(path, ports):
    path.write_text(objects(*to(1, 2)))
    assert Follower(path, bookmarks := path.with_name("marks")).finish() == [1, 2]
    path.write_text(objects(*to(*ports)))
    assert Follower(path, bookmarks).finish() == ports


@pytest.mark.parametrize("text", ["", "[]", '{"a": [-1, 0]}', '{"a": [1.5, 0]}', '{"a": 1}'])
def test_a_damaged_bookmark_is_replaced(path, text, caplog):
    path.write_text(objects(*to(1)))
    (bookmarks := path.with_name("marks")).write_text(text)
    assert [Follower(path, bookmarks).finish() for _ in range(2)] == [[1], []]
    assert caplog.text.count("marks: cannot be read") == 1


@pytest.mark.parametrize("start", [header(), objects(event(event_type="stats"))], ids=range(2))
def test_a_quiet_pipe_is_recognised_and_its_flows_come_at_once(start):
    source, sink = os.pipe()
    with os.fdopen(source), os.fdopen(sink, "w", buffering=1) as writer:
        writer.write(start)
        (stream,) = Reading.of(f"/dev/fd/{source}").streams
        assert is_flow_log(stream)
        stop = Event()
        batches = (looks.flows for looks in reader.Reader(stop, Counter()).read([stream], False))
        assert len(next(batches)) == 0
        writer.write(objects(*to(9)))
        assert list(next(filter(len, batches))["dst_port"]) == [9]
        stop.set()
        assert not any(map(len, batches))


def test_a_quiet_compressed_pipe_can_be_stopped():
    source, sink = os.pipe()
    fcntl.fcntl(sink, fcntl.F_SETPIPE_SZ, 1 << 20)
    stop, unfinished = Event(), gzip.compress(tsv(*to(*range(5000))).encode(), compresslevel=0)[:-8]
    with os.fdopen(source), os.fdopen(sink, "wb", buffering=0) as writer:
        writer.write(unfinished)
        streams = Reading.of(f"/dev/fd/{source}").streams
        batches = reader.Reader(stop, Counter()).read(streams, False)
        first = next(looks.flows for looks in batches if len(looks.flows))
        stop.set()
        ports = [
            port for flows in (first, *(b.flows for b in batches)) for port in flows["dst_port"]
        ]
        assert ports == list(range(len(ports)))
