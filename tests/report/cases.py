"""Small data sets, models and training results, built by hand."""

from dataclasses import replace

import numpy as np

from tests import graphs
from vedette.compiler import Kernel, Layout
from vedette.evaluate import Outcome, measure
from vedette.evaluate.labelled import Judged
from vedette.graph import Detector, Input, ops, pipeline
from vedette.learn.results import Budget, Candidate, Training, UnseenAttacks
from vedette.sources import Dataset

HOSTILE = (
    "<script>document.title = 'run'</script>",
    '"><img src=x onerror=alert(1)>',
    "</title></svg><!-- $x$ {{ 7 * 7 }} &amp;",
    "W" * 120,
)


def dataset(features, labels, *, inputs=None, classes=("benign", "attack"), weights=None):
    features, labels = np.float32(features).reshape(len(labels), -1), np.array(labels)
    inputs = inputs or [f"x{i}" for i in range(features.shape[1])]
    inputs = tuple(Input(entry) if isinstance(entry, str) else entry for entry in inputs)
    weights = np.ones(len(labels)) if weights is None else np.array(weights, float)
    return Dataset(features, labels, labels, weights, inputs, classes, ("benign",))


def linear(data, weights, bias):
    """Flags the rows where `features @ weights + bias` is above zero."""
    width = len(weights)
    graph = pipeline(
        width,
        ops.Clamp(np.zeros(width), np.full(width, -1e9), np.full(width, 1e9)),
        ops.Dense(np.column_stack([np.zeros(width), weights]), np.array([0, bias])),
        ops.Softmax(),
    )
    return Detector(graph, data.inputs, ("benign", "attack"), ("benign",), 0.5)


def kernel(detector):
    return Kernel(detector.verdict_graph, Layout.COLUMNS)


def judge(detector, data):
    _, scores, predicted = kernel(detector)(data.features)
    verdicts = predicted[:, 0], scores[:, 0]
    outcome = Outcome(data.classes, data.is_attack, data.labels, *verdicts, data.weights)
    return Judged(outcome, np.arange(len(data.labels)), data.features)


def flows(*, missed=20, caught=180, false_alarms=4, passed=796, serial_from=0):
    """Rows that `small_flow_detector` gets right and wrong in just these numbers."""
    counts = [missed, caught, false_alarms, passed]
    sizes = np.repeat([500, 60, 60, 500], counts)
    features = np.column_stack([sizes, serial_from + np.arange(len(sizes))])
    return dataset(features, np.repeat([1, 1, 0, 0], counts), inputs=["src_bytes", "serial"])


def small_flow_detector():
    return linear(flows(), [-1, 0], 100)


def training(detector, train, validation, names=("tree", "mlp", "wide mlp", "boosted")):
    """The second candidate is chosen. The two over the budget are 1 and 2 points better."""
    outcome = judge(detector, validation).outcome
    metrics = measure(outcome)
    tried = zip(
        names,
        (900, 9_000, 90_000, 4_000_000),
        (4e-9, 2e-7, 9e-7, 3e-5),
        (-0.5 * metrics.accuracy, 0, 0.01, 0.02),
        ("small tree", None, None, "teacher"),
        strict=True,
    )
    budget = Budget(65_536, 1e-6, 0.01)
    candidates = tuple(
        Candidate(
            name,
            "mlp",
            size_bytes,
            latency_s,
            replace(metrics, accuracy=min(1, metrics.accuracy + gain)),
            budget.admits(size_bytes, latency_s),
            yardstick,
        )
        for name, size_bytes, latency_s, gain, yardstick in tried
    )
    unseen = UnseenAttacks(6, 0.61, 0.74, 0.004, 0.003)
    return Training(detector, budget, train, validation, outcome, candidates, candidates[1], unseen)


def awkward_training():
    """Forty classes, markup in every name, and values that are missing or infinite."""
    random, detector = np.random.default_rng(0), graphs.detector("network", classes=40)
    inputs = (detector.inputs[0], *(Input(f"{name} bytes") for name in HOSTILE[:3]), Input("dur"))
    classes = ("benign", *HOSTILE, *detector.classes[1 + len(HOSTILE) :])
    detector = replace(detector, inputs=inputs, classes=classes)

    def rows(count):
        labels = random.integers(-9, 40, count).clip(0)
        data = dataset(graphs.rows(random, count, 5), labels, inputs=inputs, classes=classes)
        return replace(data, dropped=tuple((name, "identifier") for name in HOSTILE))

    return training(detector, rows(600), rows(400), HOSTILE)
