"""Code for 64-bit Arm, run under QEMU."""

import shutil
import subprocess

import numpy as np
import pytest

from tests import graphs
from vedette.compiler import Layout, Target
from vedette.compiler.codegen import emit_object
from vedette.compiler.llvm import print_llvm
from vedette.compiler.lower import lower_batch

LINKER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"
ROWS, SINGLE_ROWS, WIDTH, CLASSES = 150, 3, 23, 3
DRIVER = f"""
#include <stdio.h>
void score(long, float *, float *, float *, int *);
float rows[{ROWS}][{WIDTH}], probabilities[{ROWS}][{CLASSES}], scores[{ROWS}];
int classes[{ROWS}], rest = {SINGLE_ROWS};
int main(void)
{{
    if (!fread(rows, sizeof rows, 1, stdin)) return 1;
    score(rest, rows[0], probabilities[0], scores, classes);
    score({ROWS} - rest, rows[rest], probabilities[rest], scores + rest, classes + rest);
    fwrite(probabilities, sizeof probabilities, 1, stdout);
    fwrite(scores, sizeof scores, 1, stdout);
    fwrite(classes, sizeof classes, 1, stdout);
    return 0;
}}
"""


@pytest.mark.skipif(not (shutil.which(LINKER) and shutil.which(EMULATOR)), reason="no Arm tools")
@pytest.mark.parametrize(
    ("kind", "features"),
    [
        *((kind, "neon") for kind in graphs.KINDS),
        ("int8_network", "neon dotprod"),
        ("int8_network", "neon i8mm"),
        ("convolution", "neon dotprod"),
    ],
)
def test_neon_agrees(tmp_path, kind, features):
    target = Target("aarch64-unknown-linux-gnu", "generic", tuple(features.split()))
    detector = graphs.detector(kind, 1, WIDTH, CLASSES)
    module = print_llvm(lower_batch(detector.verdict_graph, target, "score", Layout.ROWS), target)
    assert not module.workspace_bytes
    (tmp_path / "model.o").write_bytes(emit_object(module.ir, target))
    (tmp_path / "driver.c").write_text(DRIVER)
    subprocess.run([LINKER, "-static", "driver.c", "model.o"], cwd=tmp_path, check=True)
    rows = graphs.rows(np.random.default_rng(0), ROWS, WIDTH)
    command = [EMULATOR, "-cpu", "max", tmp_path / "a.out"]
    words = np.frombuffer(subprocess.check_output(command, input=rows.tobytes()), np.float32)
    probabilities, scores, classes = np.split(words, [ROWS * CLASSES, -ROWS])
    results = [part.reshape(ROWS, -1) for part in (probabilities, scores, classes.view(np.int32))]
    graphs.assert_agrees(detector, rows, results)
