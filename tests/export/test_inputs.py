"""What exports and `inspect` say about a model's inputs, and how C reads a category."""

import ctypes
import json
import shutil
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from tests import graphs
from vedette.cli import run
from vedette.export import c, onnx
from vedette.graph import Input
from vedette.model import Model

INPUTS = (
    Input("protocol", ("tcp", "udp", "icmp")),
    Input("flow_state", ("open", "closed")),
    Input("code", ("80", "1.5", "0")),
    Input("duration"),
    Input("Flow Bytes/s"),
)


def detector(profile):
    return replace(graphs.detector("linear"), inputs=INPUTS, profile=profile)


@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")
def test_c_reads_a_category_as_the_table_reader_does(tmp_path):
    rows = [
        (("6", "FIN", "80.0"), (0, 1, 0)),
        ((" 17.0 ", "con", "1.50"), (1, 0, 1)),
        (("ICMP", "REQ", "0.0"), (2, -1, 2)),
        (("60", "closed", "8"), (-1, 1, -1)),
        (("-", "", "N/A"), (np.nan,) * 3),
    ]
    texts, expected = zip(*rows, strict=True)
    bot_iot = detector("BoT-IoT")
    category = c.build_library(c.to_c(bot_iot, "ids"), ["cc"]).ids_category
    category.restype = ctypes.c_float
    from_c = [[category(i, text.encode()) for i, text in enumerate(row)] for row in texts]
    np.testing.assert_array_equal(from_c, expected)
    assert np.isnan(category(0, None))
    path = tmp_path / "flows.csv"
    lines = (",".join(row) + ",1,1\n" for row in texts)
    path.write_text("proto,state,code,dur,Flow Bytes/s\n" + "".join(lines))
    np.testing.assert_array_equal(Model(bot_iot).features(path)[:, :3], expected)


@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")
def test_a_word_for_a_missing_value_is_a_category_where_the_model_has_it(tmp_path):
    inputs = (Input("service", ("http", "-", "n/a")), Input("code", ("1",)), *map(Input, "abc"))
    knows_dash = replace(graphs.detector("linear"), inputs=inputs)
    category = c.build_library(c.to_c(knows_dash, "ids"), ["cc"]).ids_category
    category.restype = ctypes.c_float
    words, expected = ["-", " N/A", "?"], [[1, np.nan], [2, np.nan], [np.nan, np.nan]]
    np.testing.assert_array_equal(
        [[category(i, w.encode()) for i in (0, 1)] for w in words], expected
    )
    path = tmp_path / "flows.csv"
    path.write_text("service,code,a,b,c\n" + "".join(f"{word},{word},1,1,1\n" for word in words))
    np.testing.assert_array_equal(Model(knows_dash).features(path)[:, :2], expected)


def test_the_header_gives_columns_units_and_categories():
    header = c.to_c(detector("CIC-IDS2017"), "ids")["ids.h"].decode()
    assert '/* "flow_duration" times 1e-06, in seconds */\n    IDS_IN_DURATION,' in header
    assert '/* "protocol", a category:\n     *   0 "tcp" or "6"\n     *   1 "udp"' in header
    assert '/* "Flow Bytes/s" */\n    IDS_IN_FLOW_BYTES_S\n' in header


def test_onnx_and_inspect_give_them_too(tmp_path, capsys):
    cic, path = detector("CIC-IDS2017"), tmp_path / "cic.vdt"
    metadata = onnxruntime.InferenceSession(onnx.to_onnx(cic)).get_modelmeta().custom_metadata_map
    inputs = json.loads(metadata["inputs"])
    assert inputs[0]["aliases"] == {"6": 0, "17": 1, "1": 2}
    assert [inputs[3][key] for key in ("columns", "scale", "unit")] == [
        ["flow_duration"],
        1e-6,
        "seconds",
    ]
    Model(cic).save(path)
    assert run(["inspect", str(path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["inputs"] == inputs
    assert run(["inspect", str(path)]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "duration flow_duration times 1e-06 seconds" in printed
    assert "tcp (6)" in printed
