"""Each primitive on arrays, tensors and SIMD lanes, against NumPy."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from robokit_ros.backends import cpu_kernels
from robokit_ros.lanes import primitives as p
from robokit_ros.lanes import vectors as v
from robokit_ros.lanes.jit import shared
from robokit_ros.lanes.memory import claim, lane_count, load_lanes, store_lanes, take_matrix, take_vector, write


@shared
def elementwise(x, y):
    sine, cosine = p.sincos(x)
    is_less, is_unequal = x < y, x != y
    return (
        *(x + y, x - 2, 3 * y, x / y, -x, abs(x), x**2, abs(x) ** y, p.minimum(x, y), p.maximum(x, y)),
        *(p.sqrt(x), p.rint(x), p.exp(x), p.log1p(x), p.atan2(y, x), sine, cosine, p.clip(x, -1.0, 0.5)),
        *(p.where(is_unequal, x, 7.0), p.where(is_less | (x == y), x, y), p.where(~is_less & (x >= 0.0), x, y)),
        *(p.where(p.is_finite(x), y, x), p.where((x <= y) & (y > 0.0), x, y), p.full_like(x, 2.5)),
    )


def expected_elementwise(x, y):
    return (
        *(x + y, x - 2, 3 * y, x / y, -x, abs(x), x * x, abs(x) ** y, np.minimum(x, y), np.maximum(x, y)),
        *(np.sqrt(x), np.rint(x), np.exp(x), np.log1p(x), np.arctan2(y, x), np.sin(x), np.cos(x), x.clip(-1, 0.5)),
        *(np.where(x != y, x, 7), np.where(x <= y, x, y), np.where(~(x < y) & (x >= 0), x, y)),
        *(np.where(np.isfinite(x), y, x), np.where((x <= y) & (y > 0), x, y), np.full_like(x, 2.5)),
    )


@shared
def fill_elementwise(inputs, outputs):
    write(outputs, 0, elementwise(inputs[0], inputs[1]))


@shared
def fill_extremes(inputs, outputs):
    write(outputs, 0, (min(inputs[0], inputs[1]), max(inputs[0], 0.5)))


@shared
def fill_vectors(inputs, outputs):
    a, rest = take_vector(inputs, 2)
    b, is_chosen = take_vector(rest, 2)[0], a[0] > 0.0
    matrix, rest = take_matrix(outputs, 2, 2)
    product, rest = take_vector(rest, 2)
    mixed, rest = take_vector(rest, 2)
    v.identity_where(matrix, a[0] == a[0])
    v.add_symmetric_outer(matrix, a, b)
    v.set_product(product, matrix, a)
    v.zero_where(product, is_chosen)
    v.set_scaled(mixed, a[1], b)
    v.add_scaled(mixed, b[0], a)
    v.multiply(mixed, b)
    v.copy_where(mixed, is_chosen, a)
    rest[0], rest[1] = v.dot(a, b), v.largest_magnitude(a)


def on_lanes(fill, inputs, width):
    @shared
    def kernel(space, table, claims, results):
        given, rest = take_vector(space, table.shape[1])
        while True:
            first = claim(claims, 0, lane_count(space))
            if first >= len(table):
                return
            load_lanes(given, table, first)
            fill(given, rest)
            store_lanes(results, first, 0, rest)

    table, results = inputs.T.copy(), np.empty((inputs.shape[1], width), inputs.dtype)
    cpu_kernels.run_lanes(kernel, len(table), len(inputs) + width, (table, np.zeros(1, np.int32), results), threads=2)
    return results.T


@pytest.fixture(scope="module")
def pairs():
    special = np.array(np.meshgrid(*[[0.0, -1.0, 0.5, 2.5, np.inf, np.nan]] * 2)).reshape(2, -1)
    return np.hstack([special, np.random.default_rng(0).normal(0, 4, (2, 301))])


@pytest.mark.parametrize("target", ["arrays", "tensors", "lanes", "float32 lanes"])
@np.errstate(all="ignore")
def test_elementwise(pairs, target):
    inputs = pairs.astype(np.float32 if "float32" in target else float)
    expected = np.array(expected_elementwise(*inputs))
    if "lanes" in target:
        found = on_lanes(fill_elementwise, inputs, len(expected))
    else:
        found = np.array([*map(np.asarray, elementwise(*(torch.tensor(inputs) if target == "tensors" else inputs)))])
    tolerance = 20 * np.finfo(inputs.dtype).eps
    assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def test_min_and_max_are_pythons(pairs):
    assert_allclose(on_lanes(fill_extremes, pairs, 2).T, [(min(x, y), max(x, 0.5)) for x, y in pairs.T])


@pytest.mark.parametrize("target", ["arrays", "tensors", "lanes"])
def test_vectors(target):
    inputs, found = np.random.default_rng(0).normal(size=(4, 21)), np.zeros((10, 21))
    a, b = inputs[:2], inputs[2:]
    matrix = np.eye(2)[..., None] + a[:, None] * b + b[:, None] * a
    product, mixed = np.einsum("ijb,jb->ib", matrix, a) * (a[0] <= 0), np.where(a[0] > 0, a, (a[1] * b + b[0] * a) * b)
    if target == "lanes":
        found = on_lanes(fill_vectors, inputs, len(found))
    else:
        fill_vectors(*(map(torch.from_numpy, (inputs, found)) if target == "tensors" else (inputs, found)))
    assert_allclose(found, np.vstack([*matrix, product, mixed, (a * b).sum(0), abs(a).max(0)]), atol=1e-13)


def test_a_kernel_outside_the_package_follows_its_callee(tmp_path):
    (tmp_path / "main.py").write_text(
        "from callee import value\nfrom robokit_ros.lanes.jit import compiled\n"
        "@compiled\ndef kernel():\n    return value()\nprint(kernel(), sum(kernel.stats.cache_hits.values()))"
    )

    def run(number):
        source = f"from robokit_ros.lanes.jit import shared\n@shared\ndef value():\n    return {number}"
        (tmp_path / "callee.py").write_text(source)
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-B", tmp_path / "main.py"], env=environment, text=True)

    assert [run(1), run(1), run(2)] == ["1 0\n", "1 1\n", "2 0\n"]
