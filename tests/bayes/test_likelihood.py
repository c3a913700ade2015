"""The scan and the kernel against enumeration of paths, on every back end."""

from functools import cache
from itertools import product

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from pytensor.graph import vectorize_graph
from pytensor.scan.op import Scan
from scipy import stats

from bayeshmm.bayes.likelihood import (
    ForwardBackward,
    hmm_loglik,
    safe_log,
    stationary_distribution,
)

# "c" is the C back end's graph. Only one test waits for a C compiler; the rest interpret it.
MODES = {
    "numba": "NUMBA",
    "jax": "JAX",
    "c": Mode(linker="cvm", optimizer="fast_run"),
}
CXX = pytensor.config.cxx
NUMPY = Mode(linker="py", optimizer=None)
INITIAL = np.array([0.6, 0.4])
TRANSITION = np.array([[0.9, 0.1], [0.2, 0.8]])
backends = pytest.mark.parametrize("backend", MODES)


@pytest.fixture(autouse=True)
def strict_and_without_a_c_compiler():
    with pytensor.config.change_flags(cxx="", on_opt_error="raise"):
        yield


def symbols():
    return [
        pt.dmatrix("table"),
        pt.ivector("rows"),
        pt.dvector("log_initial"),
        pt.dtensor3("log_transition"),
        pt.ivector("moves"),
        pt.lvector("ends"),
    ]


def value_and_gradients(inputs):
    loglik = hmm_loglik(*inputs)
    return [loglik, *pt.grad(loglik, [inputs[0], inputs[2], inputs[3]])]


@cache
def compiled(backend, shapes=None):
    inputs = symbols()
    if shapes:
        inputs = [pt.tensor(dtype=x.dtype, shape=s) for x, s in zip(inputs, shapes, strict=True)]
    return pytensor.function(inputs, value_and_gradients(inputs), mode=MODES[backend])


def run(backend, case):
    shapes = tuple(x.shape for x in case) if backend == "jax" else None
    return [np.array(x) for x in compiled(backend, shapes)(*case)]


def enumerated(table, rows, log_initial, log_transition, moves, ends):
    """The log-likelihood, and its gradients as expected counts, summed over every path."""
    total, sums = 0.0, [np.zeros_like(x) for x in (table, log_initial, log_transition)]
    for path in product(range(len(table)), repeat=len(rows)):
        uses = [np.zeros_like(x) for x in sums]
        for t, state in enumerate(path):
            uses[0][state, rows[t]] += 1
            if t == 0 or t in ends:
                uses[1][state] += 1
            else:
                uses[2][moves[t] if len(log_transition) > 1 else 0, path[t - 1], state] += 1
        logs = (table, log_initial, log_transition)
        weight = np.exp(sum(x[n > 0] @ n[n > 0] for x, n in zip(logs, uses, strict=True)))
        total += weight
        sums = [s + weight * n for s, n in zip(sums, uses, strict=True)]
    return [np.log(total), *(s / total for s in sums)]


def random_case(seed, ends=(2, 3, 5), n_matrices=2, n_states=3):
    rng = np.random.default_rng(seed)
    n_steps = ends[-1]
    table = rng.normal(size=(n_states, 5))
    table[:, 0] = 0
    table[0, 1] = -np.inf
    rows = np.where(rng.random(n_steps) < 0.3, 0, rng.integers(1, 5, n_steps))
    log_transition = np.log(rng.dirichlet(np.ones(n_states), (n_matrices, n_states)))
    moves = rng.integers(n_matrices, size=n_steps if n_matrices > 1 else 0)
    moves[:1] = -7
    log_initial = np.log(rng.dirichlet(np.ones(n_states)))
    return (
        table,
        rows.astype("i4"),
        log_initial,
        log_transition,
        moves.astype("i4"),
        np.array(ends),
    )


def normal_case(y, initial=INITIAL, transition=(TRANSITION,), moves=(), scale=1.0):
    table = stats.norm.logpdf(np.multiply(y, scale), np.array([[0], [3]]) * scale, scale)
    with np.errstate(divide="ignore"):
        logs = np.log(initial), np.log(transition)
    return (
        table,
        np.arange(len(y), dtype="i4"),
        *logs,
        np.array(moves, "i4"),
        np.array([len(y)]),
    )


def assert_all_close(actual, expected):
    for a, b in zip(actual, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-11)


@backends
@pytest.mark.parametrize(
    "layout",
    [{}, {"ends": (6,), "n_matrices": 1, "n_states": 2}, {"ends": (1,)}],
    ids=str,
)
def test_value_and_gradient_equal_enumeration(backend, layout):
    for seed in range(5):
        case = random_case(seed, **layout)
        assert_all_close(run(backend, case), enumerated(*case))


def test_scan_equals_kernel_on_long_sequences():
    case = random_case(0, ends=(120, 121, 300), n_matrices=7, n_states=4)
    assert_all_close(run("c", case), run("numba", case))


@pytest.mark.skipif(not CXX, reason="needs a C++ compiler")
def test_scan_compiles_to_c():
    case = random_case(0)
    inputs = [pt.tensor(dtype=x.dtype, shape=x.shape) for x in case]
    with pytensor.config.change_flags(cxx=CXX):
        function = pytensor.function(inputs, value_and_gradients(inputs), mode=MODES["c"])
        assert_all_close(function(*case), enumerated(*case))


CASES = {
    "outlier": (normal_case([0, 100, 0]), -4711.5786280103),
    "state behind a zero": (
        normal_case([0, 400, -500], [1.0, 0.0], [[[0.9, 0.1], [0.0, 1.0]]]),
        -205002.9675366,
    ),
    "long": (normal_case([0, 3] * 500), -2603.7812881),
    "long and small": (normal_case([0, 3] * 500, scale=0.01), 2001.3888979),
    "time-varying": (
        normal_case([0, 1.5, 3], INITIAL, [TRANSITION, [[0.3, 0.7], [0.5, 0.5]]], [0, 0, 1]),
        -4.7672009169,
    ),
}


@backends
@pytest.mark.parametrize("name", CASES)
def test_known_values_have_finite_gradients(backend, name):
    case, expected = CASES[name]
    loglik, weights, first, counts = run(backend, case)
    n_steps = len(case[1])
    assert loglik == pytest.approx(expected, abs=1e-7)
    assert [weights.sum(), first.sum(), counts.sum()] == pytest.approx([n_steps, 1, n_steps - 1])


@backends
def test_impossible_data_has_zero_gradient(backend):
    case = normal_case([0, 1, 2])
    case[0][:, 1] = -np.inf
    loglik, *gradients = run(backend, case)
    assert loglik == -np.inf
    assert not any(gradient.any() for gradient in gradients)


@pytest.mark.parametrize(("backend", "kernels"), [("numba", 1), ("c", 0)])
def test_numba_makes_one_kernel_call_and_other_back_ends_scan(backend, kernels):
    ops = [type(node.op) for node in compiled(backend).maker.fgraph.apply_nodes]
    assert ops.count(ForwardBackward) == kernels
    assert (Scan in ops) == (kernels == 0)


@backends
def test_batches(backend):
    cases = [random_case(seed) for seed in range(3)]
    inputs = [pt.tensor(dtype=x.dtype, shape=x.shape) for x in cases[0]]
    tables = pt.tensor(shape=(3, *inputs[0].type.shape))
    logliks = vectorize_graph(hmm_loglik(*inputs), {inputs[0]: tables})
    outputs = [logliks, *pt.grad(logliks.sum(), [tables, inputs[3]])]
    function = pytensor.function([tables, *inputs[1:]], outputs, mode=MODES[backend])
    each = [enumerated(case[0], *cases[0][1:]) for case in cases]
    assert_all_close(
        function(np.stack([case[0] for case in cases]), *cases[0][1:]),
        [[e[0] for e in each], [e[1] for e in each], sum(e[3] for e in each)],
    )


def test_hessian_equals_finite_differences():
    _, rows, log_initial, _, _, ends = normal_case([0, 1, 2, 3])
    theta = pt.dvector()
    stay = pt.sigmoid(theta[2])
    table = -0.5 * (np.array([0.2, 2.5, 1.1, 3.0]) - theta[:2, None]) ** 2
    transition = pt.stack([pt.stack([stay, 1 - stay]), pt.constant([0.0, 1.0])])
    loglik = hmm_loglik(table, rows, log_initial, safe_log(transition)[None], rows[:0], ends)
    gradient, direction = pt.grad(loglik, theta), pt.dvector()
    curvature = pt.grad(gradient @ direction, theta)
    function = pytensor.function([theta, direction], [gradient, curvature], mode=NUMPY)

    point = np.array([0.1, 2.0, 0.5])
    for e in np.eye(3):
        difference = (function(point + 1e-5 * e, e)[0] - function(point - 1e-5 * e, e)[0]) / 2e-5
        np.testing.assert_allclose(function(point, e)[1], difference, atol=1e-7)


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (2, np.zeros(2), "number of states"),
        (4, np.zeros(2, "i4"), "every step"),
        (5, np.array([9]), "add up"),
    ],
)
def test_kernel_refuses_shapes_that_disagree(position, value, message):
    case = list(random_case(0))
    case[position] = value
    with pytest.raises(ValueError, match=message):
        run("numba", case)


def test_too_few_axes():
    inputs = symbols()
    inputs[3] = pt.dmatrix()
    with pytest.raises(ValueError, match=r"log_transition \(G, K, K\)"):
        hmm_loglik(*inputs)


def test_safe_log_has_no_gradient_at_zero():
    p = pt.dvector()
    function = pytensor.function([p], [safe_log(p), pt.grad(safe_log(p).sum(), p)], mode=NUMPY)
    assert_all_close(function([0.0, 0.5]), [[-np.inf, np.log(0.5)], [0, 2]])


def test_stationary_distribution():
    matrices = np.array([TRANSITION, [[0.9, 0.1], [0.0, 1.0]], [[0.0, 1.0], [1.0, 0.0]]])
    result = stationary_distribution(matrices).eval(mode=NUMPY)
    np.testing.assert_allclose(result, [[2 / 3, 1 / 3], [0, 1], [0.5, 0.5]], atol=1e-12)
    assert (result >= 0).all()
