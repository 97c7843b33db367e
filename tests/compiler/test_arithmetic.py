"""Element-wise steps give the same numbers on every back end, since state would keep any error."""

import ctypes

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import graphs
from vedette.compiler import Kernel, Layout
from vedette.compiler.c99 import print_c
from vedette.compiler.lower import lower_record
from vedette.compiler.lower.arithmetic import FORMULAS
from vedette.compiler.state import initial_state
from vedette.compiler.target import PORTABLE
from vedette.export import c, onnx
from vedette.graph import evaluate
from vedette.graph import signals as s

SPECIAL = np.float32([*graphs.ODD_VALUES, 1, 256, -2.5, 0.5, 2**23 - 0.5, 2**23, -(2**31), 2**31])
formulas = given(seed=st.integers(0, 2**32), width=st.sampled_from([1, 3, 7, 16, 37]))


def in_c(graph, rows):
    if not (compiler := c.find_compiler()):
        pytest.skip("no C compiler")
    arguments = "input + i * WIDTH, " + "state, " * bool(graph.states) + "output + i * OUTPUTS"
    source = f"""
        #include <math.h>
        #include <stdint.h>
        enum {{ WIDTH = {graph.input.size}, OUTPUTS = {graph.types[graph.outputs[0]].size} }};
        {print_c(lower_record(graph, PORTABLE, "step"))}
        void run(long count, const float *input, float *state, float *output)
        {{ for (long i = 0; i < count; i++) step({arguments}); }}
    """
    run = c.build_library({"steps.c": source.encode()}, [*compiler, "-O1"]).run
    state, output = (
        initial_state(graph),
        np.empty((len(rows), graph.types[graph.outputs[0]].size), "f"),
    )
    run(ctypes.c_long(len(rows)), rows.ctypes, state.ctypes, output.ctypes)
    return output


def random_formulas(random, width, has_state):
    """Every step is an output, so that no later NaN hides a difference."""
    x = s.record(width)
    memories = [s.Memory(random.choice(SPECIAL, width)) for _ in range(2 * has_state)]
    pool = [x, x[::-1], x[0], x.sum(), x * random.choice(SPECIAL, width), *memories]
    if has_state:
        pool += [s.window(x, 3)[width // 2 :][:width], s.window(x[-1], 4, np.nan)[1]]
    for kind in random.permutation([*FORMULAS]):
        operands = [pool[i] for i in random.integers(len(pool), size=kind.arity[0])]
        if kind.arity[0] > 1 and random.random() < 0.3:
            operands[-1] = random.choice(SPECIAL)
        pool.append(s.apply(kind(), *operands))
    for memory in memories:
        memory.becomes(s.where(x > 0, x, pool[random.integers(len(pool))]))
    return s.trace(s.concat(*pool))


@pytest.mark.parametrize("has_state", [False, True])
@settings(max_examples=6)
@formulas
def test_random_formulas_agree_exactly(monkeypatch, has_state, seed, width):
    random = np.random.default_rng(seed)
    graph, rows = random_formulas(random, width, has_state), graphs.rows(random, 150, width)
    (expected,) = evaluate(graph, rows)
    monkeypatch.setenv("VEDETTE_VECTOR_UNIT", random.choice(["native", "avx2", "sse"]))
    kernel = Kernel(graph, list(Layout)[seed % 3], cached=False)
    np.testing.assert_array_equal(kernel(rows)[0], expected)
    np.testing.assert_array_equal(in_c(graph, rows), expected)


def test_each_step_agrees_on_every_triple_of_special_values():
    x = s.record(3)
    graph = s.trace(s.concat(*(s.apply(kind(), *list(x)[: kind.arity[0]]) for kind in FORMULAS)))
    rows = np.stack(np.meshgrid(SPECIAL, SPECIAL, SPECIAL), axis=-1).reshape(-1, 3)
    (expected,) = evaluate(graph, rows)
    in_onnx = onnx.run_onnx(onnx.graph_to_onnx(graph, ["steps"]).SerializeToString(), rows)
    for result in (Kernel(graph)(rows)[0], in_c(graph, rows), in_onnx[0]):
        np.testing.assert_array_equal(result, expected)


def test_the_square_root_in_c_is_correctly_rounded():
    every_exponent = np.arange(0, 2**32, 4099, np.uint32)
    around_powers = (
        (np.arange(1, 256, dtype=np.uint32)[:, np.newaxis] << 23) + np.uint32([0, 1]) - 1
    )
    rows = np.append(every_exponent, around_powers).view(np.float32).reshape(-1, 1)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(in_c(s.trace(s.sqrt(s.record(1))), rows), np.sqrt(rows))
