"""Exports of models that follow a stream, and of the other kinds of input."""

import ctypes
import json
import shutil
import subprocess
from collections import Counter
from dataclasses import replace

import numpy as np
import onnx as onnx_format
import pytest

from tests import graphs
from tests.documented import blocks
from vedette.cli import run
from vedette.errors import VedetteError
from vedette.export import Program, c, onnx, probe_rows
from vedette.graph import Input, evaluate
from vedette.model import Model
from vedette.sources.avtp import find_avtp
from vedette.sources.packets.layout import FRAME, LINK_ETHERNET, Frames

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")
DETECTORS = {
    "shares": graphs.running_shares,
    "tracker": graphs.tracker,
    "frames": graphs.frame_detector,
    "int8_frames": lambda: graphs.frame_detector(in_integers=True),
}
TWO_STREAMS = """
#include <stdio.h>
#include "shares.h"
#include "frames.h"
int main(void)
{
    const float samples[][SHARES_INPUT_COUNT] = {{2, 0}, {6, 0}, {0, 4}};
    float probabilities[SHARES_CLASS_COUNT], score;
    shares_state streams[2];
    shares_init(&streams[0]);
    shares_init(&streams[1]);
    for (int i = 0; i < 3; i++) {
        shares_step(&streams[i % 2], samples[i], probabilities, &score);
        printf("%g ", (double)score);
    }
    return frames_stream_id(NULL, 0, NULL);
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CC", raising=False)
    return tmp_path


@pytest.mark.parametrize("name", ["tracker", "frames", "int8_frames"])
def test_c_and_onnx_follow_a_stream(name):
    detector = DETECTORS[name]()
    rows = probe_rows(detector, 160)
    results = c.run_c(
        c.build_library(c.to_c(detector, "ids"), ["cc", "-O1"]), "ids", detector, rows
    )
    assert np.ptp(results[1]) > 0.05
    graphs.assert_agrees(detector, rows, results)
    graphs.assert_agrees(detector, rows, onnx.run_onnx(onnx.to_onnx(detector), rows))


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_several_models_and_streams_share_a_program_without_warnings_or_libm(folder, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"no {compiler}")
    for name, build in DETECTORS.items():
        for file_name, content in c.to_c(build(), name).items():
            (folder / file_name).write_bytes(content)
    (folder / "main.c").write_text(TWO_STREAMS)
    subprocess.run([compiler, "-std=c99", *graphs.STRICT_C, *folder.glob("*.c")], check=True)
    assert subprocess.check_output(["./a.out"]).split() == [b"0.25", b"0.125", b"0.625"]


def test_the_self_check_notices_an_export_that_forgets(folder, monkeypatch):
    def forgetful(detector, stem, to_c=c.to_c):
        call, files = b"judge(input, ", to_c(detector, stem)
        return files | {"ids.c": files["ids.c"].replace(call, b"ids_init(state); " + call)}

    model = Model(graphs.tracker())
    for path in model.export("ids", "c"):
        path.unlink()
    shutil.rmtree("ids_example")
    monkeypatch.setattr(c, "to_c", forgetful)
    with pytest.raises(VedetteError, match="disagrees with the model"):
        model.export("ids", "c")
    assert not list(folder.iterdir())


def test_c_reads_frames_as_the_capture_reader_does():
    random, detector = np.random.default_rng(0), graphs.frame_detector()
    types = ["22f0", "81006002 22f0", "88a80005 81006002 22f0", "91000001 22f0", "0800"]
    types += ["81000001 0800", "81000001" * 3 + "22f0"]
    frames = [
        (random.bytes(12) + bytes.fromhex(between) + bytes.fromhex(start) + random.bytes(419))[
            :length
        ]
        for between in types
        for start in ("0081", "7f8f", "fa80", "6e80", "00a1")  # a subtype, and flags
        for length in (0, 13, 25, 26, 29, 30, 33, 34, 57, 434)
    ]
    index = np.zeros(len(frames), FRAME)
    index["captured_bytes"], index["link_type"] = list(map(len, frames)), LINK_ETHERNET
    index["offset"] = np.cumsum(index["captured_bytes"]) - index["captured_bytes"]
    found = find_avtp(Frames(np.frombuffer(b"".join(frames), np.uint8), index, 0), Counter())
    headers, numbers = found.headers[found.is_stream], found.numbers[found.is_stream]

    library = c.build_library(c.to_c(detector, "ids"), ["cc", "-O0"])
    state, results, stream_id = np.empty(1 << 16, "f"), np.zeros(3, "f"), ctypes.c_uint64()
    library.ids_init(state.ctypes)
    judged = []
    for number, frame in enumerate(frames):
        given = frame, ctypes.c_size_t(len(frame))
        chosen = library.ids_step(state.ctypes, *given, results.ctypes, results[2:].ctypes)
        assert library.ids_stream_id(*given, ctypes.byref(stream_id)) == (chosen >= 0)
        if chosen >= 0:
            judged.append((number, stream_id.value, results[2]))
    in_c, ids, scores = zip(*judged, strict=True)
    assert list(in_c) == numbers.tolist()
    assert list(ids) == [int.from_bytes(header[22:30].tobytes()) for header in headers]
    np.testing.assert_allclose(
        scores, evaluate(detector.verdict_graph, headers)[1][:, 0], atol=1e-5
    )


def test_a_network_model_exports_its_classifier_and_says_so(folder, capsys):
    Model(replace(graphs.detector("linear"), source="network")).save("z.vdt")
    for to in ("c", "onnx"):
        assert run(["export", "z.vdt", "--to", to, "-o", f"ids.{to}"]) == 0
        assert "classifier only" in capsys.readouterr().err
    assert "classifier only" in (folder / "ids.h").read_text()
    assert "classifier only" in onnx_format.load("ids.onnx").doc_string


@pytest.mark.parametrize(
    "build",
    [
        graphs.tracker,
        graphs.frame_detector,
        lambda: replace(graphs.detector("linear"), source="network"),
    ],
    ids=["uav", "avtp", "network"],
)
def test_bench_times_every_kind_of_input(capsys, build):
    Model(build()).save("z.vdt")
    assert run(["bench", "z.vdt", "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert 0 < figures["batch_ns_per_row"] < figures["python_call_ns"]


def test_the_manuals_c_builds_against_the_headers_that_it_describes(folder):
    inputs = Input("protocol", ("tcp", "udp", "icmp")), Input("src_bytes")
    table = replace(graphs.detector("linear", width=2), inputs=inputs)
    for example, detector in zip(
        blocks("export.md", "c"), (table, graphs.frame_detector()), strict=True
    ):
        (folder / "detector.h").write_bytes(Program(detector, "detector").header()["detector.h"])
        (folder / "example.c").write_text(example)
        subprocess.run(["cc", *graphs.STRICT_C, "-fsyntax-only", "example.c"], check=True)
