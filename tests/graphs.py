"""Small random models that between them use every operation, and awkward rows to feed them."""

from dataclasses import replace

import numpy as np

from vedette.graph import INPUT, Detector, GraphBuilder, Input, evaluate, ops
from vedette.graph import signals as s
from vedette.graph.ops.trees import LinkedTree, join_trees
from vedette.sources.avtp import INPUTS as FRAME_INPUTS

STRICT_C = ["-O2", "-Wall", "-Wextra", "-Werror", "-pedantic"]
STRICT_C += ["-Wshadow", "-Wconversion", "-Wdouble-promotion", "-Wvla"]
CATEGORIES = ("tcp", "udp", "icmp")
ODD_VALUES = np.float32([np.nan, np.inf, -np.inf, -1, 0, -0.0, 1e-40, 1e-8, 1e10, 3e38, -3e38])
THRESHOLDS = np.float32([-np.inf, -1, 0, 1e-8, 0.1, 0.5, 1, 2, 1e10, np.inf])


def rows(random, count, width):
    """Input 0 is a category. Values often sit on a threshold or one float32 step from it."""
    values = random.normal(0, 2, (count, width)).astype(np.float32)
    values[:, 0] = random.integers(-1, len(CATEGORIES) + 1, count)
    steps = [np.nextafter(THRESHOLDS, np.float32(side)) for side in (-np.inf, np.inf)]
    odd = random.random(values.shape) < 0.2
    values[odd] = random.choice(np.concatenate([ODD_VALUES, THRESHOLDS, *steps]), odd.sum())
    return values


def weights(random, *shape):
    return random.normal(0, shape[0] ** -0.5, shape)


def scaled(random, builder, width):
    return builder.chain(
        INPUT,
        ops.Take(random.permutation(width)),
        ops.Clamp(random.normal(size=width), -random.uniform(1, 9, width), np.full(width, 1e10)),
        ops.Affine(random.normal(size=width), random.uniform(0.1, 3, width)),
        ops.SignedLog(),
        ops.Affine(random.normal(size=width), random.uniform(0.05, 0.2, width)),
    )


def network(random, builder, width, classes):
    first, second = random.integers(1, 70, 2)
    table = weights(random, 2 * (len(CATEGORIES) + 2), first)
    hidden = builder.add(
        ops.Dense(weights(random, width, first), weights(random, first), relu=True),
        scaled(random, builder, width),
        builder.add(ops.Lookup([0, width - 1], [len(CATEGORIES)] * 2, table), INPUT),
    )
    return builder.chain(
        hidden,
        ops.Dense(weights(random, first, second), weights(random, second)),
        ops.Sigmoid(),
        ops.Dense(5 * weights(random, second, classes), weights(random, classes)),
        ops.Softmax(),
    )


def int8_network(random, builder, width, classes):
    hidden = int(random.integers(1, 70))

    def layer(inputs, outputs, gain):
        scale = gain * random.uniform(0.5, 1, outputs) / (128 * inputs**0.5)
        integers = random.integers(-128, 128, (inputs, outputs))
        return ops.IntDense(integers, random.integers(-999, 999, outputs), scale)

    to_bytes = ops.Affine(np.full(width, -1), np.full(width, 100))
    table = random.integers(-128, 128, (len(CATEGORIES) + 2, hidden))
    first = builder.add(
        layer(width, hidden, 1),
        builder.chain(scaled(random, builder, width), to_bytes, ops.Quantize()),
        builder.add(ops.IntLookup([0], [len(CATEGORIES)], table), INPUT),
    )
    return builder.chain(first, ops.Quantize(), layer(hidden, classes, 0.03), ops.Softmax())


def random_tree(random, width, leaves, values, target=0):
    left, right = np.full((2, 2 * leaves - 1), -1)
    open_leaves = [0]
    for child in range(1, len(left), 2):
        parent = open_leaves.pop(random.integers(len(open_leaves)))
        left[parent], right[parent] = child, child + 1
        open_leaves += [child, child + 1]
    size = len(left)
    special = random.random(size) < 0.3
    thresholds = np.where(special, random.choice(THRESHOLDS, size), random.normal(0, 2, size))
    columns, missing_left = random.integers(0, width, size), random.random(size) < 0.5
    return LinkedTree(left, right, columns, thresholds, missing_left, values(size), target)


def boosted(random, builder, width, classes):
    def values(size):
        return random.normal(0, 0.3, (size, 1))

    trees = [
        random_tree(random, width + 2, random.integers(1, 100), values, tree % classes)
        for tree in range(random.integers(1, 30))
    ]
    table = random.integers(0, 2, (len(CATEGORIES) + 2, 2))
    joined = builder.add(ops.Concat(), INPUT, builder.add(ops.Lookup([0], [3], table), INPUT))
    return builder.chain(joined, join_trees(trees, weights(random, classes)), ops.Softmax())


def forest(random, builder, width, classes):
    def values(size):
        return random.integers(1, 5, (size, classes))

    sizes = [300, *random.integers(1, 40, random.integers(0, 10))]
    trees = [random_tree(random, width, leaves, values) for leaves in sizes]
    return builder.chain(INPUT, join_trees(trees, np.zeros(classes)), ops.Normalize())


def neighbours(random, builder, width, classes):
    """Whole numbers make every distance exact, so ties are real ties."""
    count = int(random.integers(1, 200))
    points = random.integers(0, 4, (count, width))
    nearest = ops.Neighbours(points, random.integers(0, classes, count), min(count, 5), classes)
    to_bytes = [ops.Clamp(np.zeros(width), np.zeros(width), np.full(width, 4)), ops.Quantize()]
    to_floats = ops.IntDense(np.eye(width), np.zeros(width), np.ones(width))
    return builder.chain(INPUT, *to_bytes, to_floats, nearest, ops.Normalize())


def with_novelty(random, builder, width, classes):
    centres = int(random.integers(1, 20))
    share = builder.chain(
        scaled(random, builder, width),
        ops.Distance(weights(random, width, centres), weights(random, width, centres)),
        ops.Minimum(),
        ops.Sigmoid(),
    )
    probabilities = network(random, builder, width, classes)
    doubted = builder.add(ops.Doubt(np.arange(classes) > 0), probabilities, share)
    return builder.add(ops.Normalize(), builder.add(ops.Multiply(), doubted, probabilities))


def linear(random, builder, width, classes):
    return builder.chain(
        INPUT,
        ops.Clamp(random.normal(size=width), -random.uniform(1, 9, width), np.full(width, 5)),
        ops.Affine(random.normal(size=width), random.uniform(0.1, 1, width)),
        ops.Dense(weights(random, width, classes), weights(random, classes)),
        ops.Softmax(),
    )


def conv(random, channels, outputs, columns, in_integers=False):
    shape = (outputs, channels, *random.choice([1, 3, 5], 2))
    spread, relu = np.prod(shape[1:]) ** -0.5, bool(random.random() < 0.8)
    bias, scale, shift = random.normal(0, [[0.2], [1], [0.5]], (3, outputs))
    if not in_integers:
        return ops.Conv(random.normal(0, spread, shape), bias, scale, shift, columns, relu)
    integers, zero_point = random.integers(-128, 128, shape), int(random.choice([0, 77, 255]))
    return ops.IntConv(
        integers, 999 * bias, scale * spread / 3000, shift, columns, relu, 40.5, zero_point
    )


def convolution(random, builder, width, classes):
    """The integer layers come first, where their inputs are the same on every back end."""
    height, columns, first, second = map(int, random.integers(2, [7, 23, 8, 8]))
    size = height // 2 * second * (columns // 2)
    return builder.chain(
        scaled(random, builder, width),
        ops.Take(random.integers(0, width, height * columns)),
        conv(random, 1, first, columns, in_integers=True),
        conv(random, first, 3, columns, in_integers=True),
        ops.MaxPool(3, columns),
        conv(random, 3, second, columns // 2),
        ops.Dense(weights(random, size, classes) / 4, weights(random, classes)),
        ops.Softmax(),
    )


KINDS = {
    kind.__name__: kind
    for kind in (
        network,
        int8_network,
        boosted,
        forest,
        neighbours,
        with_novelty,
        linear,
        convolution,
    )
}


def detector(kind, seed=0, width=5, classes=3):
    builder = GraphBuilder(width)
    return around(builder.build(KINDS[kind](np.random.default_rng(seed), builder, width, classes)))


def around(graph):
    """A detector with made-up names for the graph's inputs and classes."""
    width, classes = graph.input.size, graph.types[graph.outputs[0]].size
    return Detector(
        graph,
        inputs=(Input("protocol", CATEGORIES), *(Input(f"x{i}") for i in range(1, width))),
        classes=("benign", *(f"attack {i}" for i in range(1, classes))),
        benign=("benign",),
        threshold=0.7,
    )


def running_shares():
    """Each input's share of the sums so far. The sums start at 1 and 1."""
    builder = GraphBuilder(2, [np.ones(2, np.float32)])
    sums = builder.add(ops.Dense(np.eye(2), np.zeros(2)), INPUT, 1)
    return around(builder.build(builder.add(ops.Normalize(), sums), updates=[sums]))


def tracker():
    """Distance from a running mean of the trusted records, with every element-wise operation."""
    x, mean = s.clip(s.record(3), -1e3, 1e3), s.Memory([np.nan] * 3)
    gap = s.fill(abs(x - mean), 0)
    distance = s.sqrt((gap * gap).sum())
    mean.becomes(s.where(distance <= 2, s.fill(mean + (x - mean) / 8, s.fill(x, mean)), mean))
    odd = s.window((s.floor(x[0]) % 2 == 1) | (x[1] < 0), 4).sum()
    logits = s.concat(odd, distance) * [0.5, 1]
    return replace(around(s.trace(logits.then(ops.Softmax()))), source="uav")


def frame_detector(in_integers=False):
    """The shape of the automotive paper's networks, with few channels and a short window."""
    random, frame = np.random.default_rng(0), s.record(58)
    change = s.fill((frame - s.previous(frame)) % 256, 0)
    nibbles = s.concat(change // 16, change % 16)[np.arange(116).reshape(2, 58).T.ravel()]
    image = s.window(nibbles / 8, 20).then(
        conv(random, 1, 2, 116, in_integers),
        ops.MaxPool(2, 116),
        conv(random, 2, 1, 58, in_integers),
        ops.MaxPool(1, 58),
    )
    last = ops.Dense(weights(random, len(image), 2), np.zeros(2))
    return replace(
        around(s.trace(image.then(last, ops.Softmax()))), inputs=FRAME_INPUTS, source="avtp"
    )


def assert_agrees(detector, rows, results):
    """`results` are the probabilities, scores and classes that a back end gave for the rows."""
    probabilities, scores, classes = evaluate(detector.verdict_graph, rows)
    assert np.isfinite(results[0]).all()
    np.testing.assert_allclose(results[0], probabilities, atol=1e-5, rtol=0)
    np.testing.assert_allclose(results[1], scores, atol=1e-5, rtol=0)
    lead = np.take_along_axis(probabilities, classes, 1) - np.take_along_axis(
        probabilities, results[2], 1
    )
    near_tie = (np.abs(lead) < 1e-5) | (np.abs(scores - detector.threshold) < 1e-5)
    assert ((results[2] == classes) | near_tie).all()
