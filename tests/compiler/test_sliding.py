"""Convolution and pooling, on whole images and slid over a stream."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from tests import graphs
from vedette.compiler import Kernel, Streams
from vedette.compiler.sliding import ConvRows, slide
from vedette.graph import evaluate, file, ops, pipeline
from vedette.graph import signals as s

designs = {
    "seed": st.integers(0, 2**32),
    "rows": st.sampled_from([44, 2, 5, 13, 21]),
    "columns": st.sampled_from([70, 1, 5, 16, 35]),
    "in_integers": st.booleans(),
}


def random_layers(random, rows, columns, in_integers):
    layers, channels = [], 1
    for _ in range(random.integers(1, 4)):
        layers.append(graphs.conv(random, channels, random.integers(1, 10), columns, in_integers))
        channels = len(layers[-1].bias)
        if min(rows, columns) > 1 and random.random() < 0.7:
            layers.append(ops.MaxPool(channels, columns))
            rows, columns = rows // 2, columns // 2
    return layers


def window_by_window(layers, stream, rows, before=0):
    padded = np.pad(stream, [(rows - 1, 0), (0, 0)], constant_values=before)
    windows = sliding_window_view(padded, (rows, stream.shape[1])).reshape(len(stream), -1)
    return evaluate(pipeline(windows.shape[1], *layers), windows)[0]


def test_the_evaluator_agrees_with_pytorch():
    random = np.random.default_rng(0)
    weights, (bias, scale, shift) = random.normal(size=(4, 3, 5, 3)), random.normal(size=(3, 4))
    images = torch.tensor(random.normal(size=(2, 3, 7, 9)))
    active = torch.conv2d(images, torch.tensor(weights), torch.tensor(bias), padding="same").relu()
    normed = active * torch.tensor(scale)[:, None, None] + torch.tensor(shift)[:, None, None]
    flat, expected = (
        x.permute(0, 2, 1, 3).flatten(1) for x in (images, torch.max_pool2d(normed, 2))
    )
    graph = pipeline(3 * 7 * 9, ops.Conv(weights, bias, scale, shift, 9), ops.MaxPool(4, 9))
    np.testing.assert_allclose(evaluate(graph, flat.numpy())[0], expected.numpy(), atol=1e-5)


@pytest.mark.parametrize("unit", ["native", "avx2", "sse"])
@settings(max_examples=8)
@given(**designs)
def test_each_step_gives_what_the_whole_window_does(
    monkeypatch, unit, seed, rows, columns, in_integers
):
    monkeypatch.setenv("VEDETTE_VECTOR_UNIT", unit)
    random = np.random.default_rng(seed)
    layers, before = random_layers(random, rows, columns, in_integers), random.choice([0, 1.5])
    stream = random.normal(size=(2 * rows + 3, columns)).astype(np.float32)
    if in_integers:  # rounding to bytes gives NaN and infinity a meaning
        stream = graphs.rows(random, *stream.shape)
    graph = s.trace(s.window(s.record(columns), rows, before).then(*layers))
    expected = window_by_window(layers, stream, rows, before)
    np.testing.assert_allclose(Streams(graph)(stream)[0], expected, atol=0 if in_integers else 1e-4)
    np.testing.assert_allclose(evaluate(slide(graph), stream[:3])[0], expected[:3], atol=1e-4)


def test_the_teacher_s_layers_compute_only_their_edges_and_one_row_more():
    def conv(columns):
        return ops.Conv(np.ones((1, 1, 5, 5)), [0], [1], [0], columns)

    layers = conv(8), ops.MaxPool(1, 8), conv(4), ops.MaxPool(1, 4)
    step = slide(s.trace(s.window(s.record(8), 44).then(*layers)))
    # Only the row whose sums are carried along is convolved whole, with each kernel row.
    assert [n.op.weights.shape for n in step.nodes if type(n.op) is ops.Conv] == [(5, 1, 1, 5)]
    rows = [len(n.op.rows) for n in step.nodes if isinstance(n.op, ConvRows)]
    assert rows == [2 + 1 + 2, 3, 1 + 3]


@pytest.mark.parametrize("oddity", ["rows differ at first", "other rows", "read twice"])
def test_a_window_that_is_used_in_another_way_still_agrees(oddity):
    random, x = np.random.default_rng(0), s.record(6)
    image = s.window(x, 12, random.normal(size=(12, 6)) if "first" in oddity else 0)
    result = image.then(graphs.conv(random, 1, 2, 9 if oddity == "other rows" else 6))
    graph = s.trace(s.concat(result, image[4:20], result.then(ops.MaxPool(2, 6))))
    rows = random.normal(size=(30, 6))
    for result in (Kernel(graph)(rows), Streams(graph)(rows)):
        np.testing.assert_allclose(result, evaluate(graph, rows), atol=1e-5)


@pytest.mark.parametrize(("inputs", "outputs"), [(512, 1), (1003, 19)])
def test_a_long_dense_layer_after_a_window_agrees(inputs, outputs):
    random = np.random.default_rng(0)
    layer = ops.Dense(
        graphs.weights(random, 2 * inputs, outputs), random.normal(size=outputs), True
    )
    graph, rows = (
        s.trace(s.window(s.record(inputs), 2).then(layer)),
        random.normal(size=(9, inputs)),
    )
    np.testing.assert_allclose(Kernel(graph)(rows), evaluate(graph, rows), atol=1e-5)


def test_pruned_and_int8_kernels_make_the_file_smaller():
    def size(kind, weights):
        layer = kind(weights, np.zeros(32), np.ones(32), np.zeros(32), columns=1)
        return len(file.to_bytes(graphs.around(pipeline(32, layer))))

    random = np.random.default_rng(0)
    weights = random.normal(0, 30, (32, 32, 5, 5)).clip(-127, 127)
    pruned = weights * (random.random(weights.shape) < 0.1)
    assert size(ops.Conv, weights) > 6 * size(ops.Conv, pruned) > 12 * size(ops.IntConv, pruned)
