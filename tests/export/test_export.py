"""Exports as a user gets them, from `vedette export` and `Model.export`."""

import json
import shutil
import subprocess
from dataclasses import replace

import lightgbm
import numpy as np
import onnxruntime
import pytest
import xgboost
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import vedette
from tests import graphs
from vedette.cli import run
from vedette.errors import VedetteError
from vedette.export import c, onnx, tflite
from vedette.graph import INPUT, GraphBuilder, Input, ops, pipeline
from vedette.model import Model

HOSTILE = (
    '"); system("echo run"); ("',
    "*/ #error /*",
    "a\n#error b\\",
    "??/",
    "%s%n",
    "{{ 7 * 7 }}",
    "é 攻撃",
    "int",
    "INT",
    "",
    "\x011",
)
needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")
both_formats = pytest.mark.parametrize("to", [pytest.param("c", marks=needs_cc), "onnx"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CC", raising=False)
    return tmp_path


@pytest.fixture
def model():
    return Model(graphs.detector("linear"))


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def build(compiler, *arguments):
    if not shutil.which(compiler):
        pytest.skip(f"no {compiler}")
    done = subprocess.run([compiler, *arguments], capture_output=True, text=True, check=False)
    return done.returncode, done.stderr


@needs_cc
@pytest.mark.parametrize(
    ("to", "output", "files"),
    [
        ("c", "ids.c", ["ids.c", "ids.h", "ids_example"]),
        ("C", "ids.h", ["ids.c", "ids.h", "ids_example"]),
        ("c", "2 ids.v1", ["2 ids.v1.c", "2 ids.v1.h", "2 ids.v1_example"]),
        ("c", ".", ["model.c", "model.h", "model_example"]),
        ("onnx", "ids.onnx", ["ids.onnx"]),
        ("tflite", "ids.tflite", ["ids.tflite"]),
    ],
)
def test_the_command_writes_the_files_and_says_they_were_checked(
    folder, capsys, model, to, output, files
):
    model.save("z.vdt")
    assert run(["export", "z.vdt", "--to", to, "-o", output]) == 0
    assert names_in(folder) == [*files, "z.vdt"]
    assert "checked against the model" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("suffix", "to"), [("c", "c"), ("o", "object"), ("onnx", "onnx"), ("tflite", "tflite")]
)
def test_the_suffix_names_the_format(model, suffix, to):
    name, target = f"d.{suffix}", "x86-64" if to == "object" else None
    told = {path: path.read_bytes() for path in model.export(name, to, target=target)}
    assert {path: path.read_bytes() for path in model.export(name, target=target)} == told


def test_only_another_suffix_needs_the_format_named(capsys, model):
    model.save("z.vdt")
    assert run(["export", "z.vdt", "-o", "d.onnx"]) == 0
    assert run(["export", "z.vdt", "-o", "d.h"]) == 2
    assert "d.h: name the format with --to" in capsys.readouterr().err


def test_an_unknown_format_is_wrong_usage(capsys, model):
    model.save("z.vdt")
    assert run(["export", "z.vdt", "--to", "rust", "-o", "out"]) == 2
    assert "the formats are c, onnx" in capsys.readouterr().err


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_c_of_every_operation_passes_strict_warnings(folder, compiler):
    for kind in graphs.KINDS:
        for name, content in c.to_c(graphs.detector(kind), kind).items():
            (folder / name).write_bytes(content)
    sources = [f"{kind}.c" for kind in graphs.KINDS]
    assert build(compiler, "-std=c99", *graphs.STRICT_C, "-c", *sources) == (0, "")


def test_fast_math_is_refused_when_the_c_is_built(model):
    model.export("ids.c", "c")
    status, errors = build("cc", "-ffast-math", "-c", "ids.c")
    assert status != 0
    assert "without -ffast-math" in errors


def test_two_models_serve_one_cpp_program(folder):
    for name, factor in (("first", 3), ("second", 1 / 7)):
        graph = pipeline(
            2, ops.Clamp([1, 1], [1, 1], [9, 9]), ops.Affine([0, 0], [1, factor]), ops.Normalize()
        )
        Model(graphs.around(graph)).export(name, "c")
    (folder / "main.cpp").write_text("""
        #include <cstdio>
        #include <initializer_list>
        #include "first.h"
        #include "second.h"
        int main() {
            float input[FIRST_INPUT_COUNT] = {}, probabilities[FIRST_CLASS_COUNT], score;
            int chosen = first_predict(input, probabilities, &score);
            std::printf("%s %.3f|", first_class_names[chosen], double(score));
            chosen = second_predict(input, probabilities, &score);
            std::printf("%d %.3f|", chosen == SECOND_IS_BENIGN, double(score));
            for (const char *text : {"UDP", "ud", "udpx"})
                std::printf(" %d", int(first_category(FIRST_IN_PROTOCOL, text)));
        }
    """)
    assert build("cc", "-c", "first.c", "second.c") == (0, "")
    assert build("c++", *graphs.STRICT_C, "main.cpp", "first.o", "second.o") == (0, "")
    assert subprocess.check_output("./a.out") == b"attack 1 0.750|1 0.125| 1 -1 -1"


def test_hostile_names_stay_text_in_c(folder):
    inputs = (Input(HOSTILE[0], HOSTILE[:6]), *map(Input, HOSTILE[1:]))
    plain = graphs.detector("linear", width=len(HOSTILE), classes=len(HOSTILE))
    Model(replace(plain, inputs=inputs, classes=HOSTILE, benign=HOSTILE[:1])).export("ids", "c")
    (folder / "main.c").write_text("""
        #include <stdio.h>
        #include "ids.h"
        int main(void) {
            for (int i = 0; i < IDS_CLASS_COUNT; i++)
                printf("%s|%s|%g|", ids_class_names[i], ids_input_names[i],
                       (double)ids_category(0, ids_class_names[i]));
        }
    """)
    assert build("cc", "-std=c99", *graphs.STRICT_C, "main.c", "ids.c") == (0, "")
    codes = (0, 1, 2, 3, 4, 5, -1, -1, -1, "nan", -1)
    expected = "".join(f"{name}|{name}|{code}|" for name, code in zip(HOSTILE, codes, strict=True))
    assert subprocess.check_output("./a.out").decode() == expected


@pytest.mark.parametrize(
    ("detector", "output", "cause"),
    [
        (replace(graphs.detector("linear"), classes=("benign", "a\0b", "c")), "ids", "NUL"),
        (graphs.detector("linear"), 'a"b.c', "cannot stand in an #include"),
        (graphs.detector("linear"), "absent/ids.c", "does not exist"),
    ],
)
def test_what_c_cannot_hold_is_refused(folder, detector, output, cause):
    with pytest.raises(VedetteError, match=cause):
        Model(detector).export(output, "c")
    assert not names_in(folder)


def test_c_that_would_overflow_a_stack_is_refused():
    # Each look-up keeps a table row for each of its 4,096 columns.
    builder = GraphBuilder(1)
    lookup = ops.Lookup([0] * 4096, [1] * 4096, np.ones((3 * 4096, 1)))
    joined = builder.add(ops.Concat(), *(builder.add(lookup, INPUT) for _ in range(70)))
    with pytest.raises(VedetteError, match="1 MB of stack"):
        Model(graphs.around(builder.build(joined))).export("ids", "c")


def test_a_tree_too_deep_for_onnx_runtime_is_refused():
    depth = 100_000
    chain = ops.Trees([1, 0] * depth + [0], [0], [0], [0], np.ones((depth + 1, 2)), [0], [0, 0])
    with pytest.raises(VedetteError, match="too deep"):
        Model(graphs.around(pipeline(1, chain))).export("ids", "onnx")


@both_formats
def test_a_mismatch_writes_nothing_and_keeps_the_earlier_export(folder, monkeypatch, model, to):
    before = {path: path.read_bytes() for path in model.export("ids", to)}
    other, real_c, real_onnx = graphs.detector("linear", seed=1), c.to_c, onnx.to_onnx
    monkeypatch.setattr(c, "to_c", lambda _, stem: real_c(other, stem))
    monkeypatch.setattr(onnx, "to_onnx", lambda _: real_onnx(other))
    for output in ("ids", "new"):
        with pytest.raises(VedetteError, match="disagrees with the model"):
            model.export(output, to)
    left = set(folder.iterdir()) - {folder / "ids_example"}
    assert {path.relative_to(folder): path.read_bytes() for path in left} == before


@both_formats
def test_an_export_never_replaces_a_model(folder, model, to):
    model.save("ids.c")
    saved = (folder / "ids.c").read_bytes()
    assert run(["export", "ids.c", "--to", to, "-o", "ids.c"]) == 1
    with pytest.raises(VedetteError, match="is a Vedette model"):
        vedette.load("ids.c").export("ids.c", to)
    assert names_in(folder) == ["ids.c"]
    assert (folder / "ids.c").read_bytes() == saved


def test_without_a_compiler_the_c_is_written_and_called_unchecked(
    folder, monkeypatch, capsys, model
):
    monkeypatch.setenv("CC", "no-such-compiler")
    model.save("z.vdt")
    assert run(["export", "z.vdt", "--to", "c", "-o", "ids"]) == 0
    assert names_in(folder) == ["ids.c", "ids.h", "ids_example", "z.vdt"]
    assert "unchecked" in capsys.readouterr().err


@needs_cc
def test_a_compiler_whose_output_does_not_load_here_is_named(monkeypatch, model):
    monkeypatch.setenv("CC", "cc -c")
    with pytest.raises(VedetteError, match="set CC to a compiler for this machine"):
        model.export("ids", "c")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        lightgbm.LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1, zero_as_missing=True),
        xgboost.XGBClassifier(n_estimators=10, n_jobs=1),
        RandomForestClassifier(23, max_depth=4, random_state=0),
        RandomForestClassifier(123, max_depth=9, random_state=0),
        make_pipeline(StandardScaler(), KNeighborsClassifier()),
        make_pipeline(StandardScaler(), MLPClassifier((8,), max_iter=20, random_state=0)),
        GaussianNB(),
    ],
    ids=["lightgbm", "xgboost", "forest", "walked forest", "neighbours", "mlp", "bayes"],
)
@both_formats
def test_a_converted_model_exports_with_its_librarys_probabilities(estimator, to):
    rows = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)
    fitted = estimator.fit(rows, rows[:, :3].argmax(axis=1))
    model = vedette.convert(fitted, benign="0")
    paths = model.export("ids", to)
    files = {path.name: path.read_bytes() for path in paths}
    if to == "c":
        probabilities, *_ = c.run_c(
            c.build_library(files, ["cc", "-O0"]), "ids", model.detector, rows
        )
    else:
        probabilities, *_ = onnx.run_onnx(files["ids"], rows)
    np.testing.assert_allclose(probabilities, fitted.predict_proba(rows), atol=1e-5)


def test_onnx_names_its_inputs_outputs_and_classes(model):
    model.export("ids.onnx", "onnx")
    session = onnxruntime.InferenceSession("ids.onnx")
    assert [(i.name, i.shape) for i in session.get_inputs()] == [("input", ["records", 5])]
    assert [output.name for output in session.get_outputs()] == ["probabilities", "score", "class"]
    described = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert described["classes"] == ["benign", "attack 1", "attack 2"]
    assert described["benign"] == ["benign"]
    assert described["inputs"][0]["vocabulary"] == ["tcp", "udp", "icmp"]


@needs_cc
def test_trees_that_come_to_the_same_test_share_its_branch(folder):
    # The three trees begin with one test, and the first two go on with another.
    nodes, leaves = [1, 2, 0, 0, 0] * 2 + [1, 0, 0], np.arange(8)[:, np.newaxis] / 3
    trees = ops.Trees(nodes, [0, 1], [-1, 2], [True, False], leaves, [0, 1, 0], [0, 0])
    Model(graphs.around(pipeline(2, trees, ops.Softmax()))).export("ids", "c")
    assert (folder / "ids.c").read_text().count("} else {") == 2


def test_hostile_names_stay_text_in_onnx_and_tflite():
    plain = graphs.detector("linear", width=len(HOSTILE), classes=len(HOSTILE))
    inputs = (Input(HOSTILE[0], HOSTILE), *map(Input, HOSTILE[1:]))
    detector = replace(plain, inputs=inputs, classes=HOSTILE, benign=HOSTILE[:1])
    session = onnxruntime.InferenceSession(onnx.to_onnx(detector))
    texts = session.get_modelmeta().custom_metadata_map
    assert json.loads(texts["classes"]) == list(HOSTILE)
    assert [entry["name"] for entry in json.loads(texts["inputs"])] == list(HOSTILE)
    assert json.loads(texts["inputs"])[0]["vocabulary"] == list(HOSTILE)
    assert all(text.encode() in tflite.to_tflite(detector) for text in texts.values())
