"""`T.fft`, `T.linalg` and the special functions, against NumPy and SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
import scipy.special
from numpy.testing import assert_allclose

import symgraph as sg
import symgraph.tensor as T

RNG = np.random.default_rng(0)
X = RNG.uniform(0.1, 0.9, (6, 4)).astype("float32")
A = RNG.normal(size=(4, 4)).astype("float32")
SPD = A @ A.T + np.eye(4, dtype="float32")
V = X[0]


def assert_same(found, expected, **options):
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert_allclose(a, b, rtol=2e-4, atol=2e-4, **options)


@pytest.mark.parametrize(("ours", "theirs"), [(T.fft, jnp.fft), (T.linalg, jax.scipy.linalg)])
def test_every_function_of_jax_is_there(ours, theirs):
    assert {name for name in dir(theirs) if name[0] != "_"} <= set(ours.__all__)


def test_fft_agrees_with_numpy_on_an_open_batch():
    x = T.Placeholder((None, 4))
    outputs = {name: getattr(T.fft, name)(x) for name in T.fft.__all__ if "freq" not in name}
    assert {y.shape[0] for y in outputs.values()} == {None}
    for name, found in sg.function(x, outputs=outputs)(X).items():
        assert_same(found, getattr(np.fft, name)(X), err_msg=name)
    grids = sg.function(x, outputs=[T.fft.fftfreq(T.shape(x)[0], 0.5), T.fft.rfftfreq(5)])(X)
    assert_same(grids, [np.fft.fftfreq(6, 0.5), np.fft.rfftfreq(5)])


def test_fft_under_a_gradient_and_a_clone():
    x = T.Placeholder((None,))
    energy = (abs(T.fft.fft(x)) ** 2).sum()  # Parseval: n · Σ x²
    assert_same(sg.gradients(energy, x).get({x: V}), 8 * V)
    assert energy.clone({x: T.ones(3)}).get() == pytest.approx(9)


LINALG = {
    "block_diag": lambda m, a: m.block_diag(a, a[:1]),
    "cho_solve": lambda m, a: m.cho_solve(m.cho_factor(a @ a.T + SPD), V),
    "cho_solve, lower": lambda m, a: m.cho_solve(m.cho_factor(a @ a.T + SPD, lower=True), V),
    "cholesky": lambda m, a: [m.cholesky(a + 9 * SPD, lower=flag) for flag in (True, False)],
    "circulant": lambda m, a: m.circulant(a[0]),
    "companion": lambda m, a: m.companion(a[0]),
    "convolution_matrix": lambda m, a: m.convolution_matrix(a[0], 5),
    "eigh": lambda m, a: [m.eigh(a, lower=flag, eigvals_only=True) for flag in (True, False)],
    "eigh_tridiagonal": lambda m, a: m.eigh_tridiagonal(a[0], a[1, :3], eigvals_only=True),
    "expm": lambda m, a: m.expm(a),
    "expm_frechet": lambda m, a: m.expm_frechet(a, SPD),
    "fiedler": lambda m, a: [m.fiedler(a[0]), m.fiedler_companion(a[0])],
    "funm": lambda m, a: m.funm(a + a.T, lambda x: x**3).real,
    "hankel": lambda m, a: m.hankel(a[0], a[1]),
    "hessenberg": lambda m, a: m.hessenberg(a),
    "leslie": lambda m, a: m.leslie(a[0], a[1, :3]),
    "lu": lambda m, a: m.lu(a),
    "lu_solve": lambda m, a: m.lu_solve(m.lu_factor(a), V),
    "polar": lambda m, a: m.polar(a),
    "qr_multiply": lambda m, a: m.qr_multiply(a, SPD),
    "schur": lambda m, a: [(z @ t @ z.conj().T) for t, z in [m.schur(a), m.rsf2csf(*m.schur(a))]],
    "solve_sylvester": lambda m, a: m.solve_sylvester(SPD, a @ a.T, a),
    "solve_triangular": lambda m, a: m.solve_triangular(a + SPD, V, lower=True),
    "sqrtm": lambda m, a: m.sqrtm(a @ a.T + SPD),
    "toeplitz": lambda m, a: m.toeplitz(a[0], a[1]),
}


@pytest.mark.parametrize("name", LINALG)
def test_linalg_agrees_with_scipy(name):
    a = T.Placeholder((4, 4))
    found = sg.function(a, outputs=LINALG[name](T.linalg, a))(A)
    assert_same(found, LINALG[name](scipy.linalg, A))


def test_the_special_matrices_agree_with_scipy():
    names = ["dft", "hadamard", "helmert", "hilbert", "invhilbert", "invpascal", "pascal"]
    found = sg.function(outputs=[getattr(T.linalg, name)(4) for name in names])()
    assert_same(found, [getattr(scipy.linalg, name)(4) for name in names])
    assert_same(T.get([T.linalg.tril(A), T.linalg.triu(A, 1)]), [np.tril(A), np.triu(A, 1)])


def test_numpys_keywords_and_defaults_hold_where_scipy_has_the_same_name():
    lower = np.linalg.cholesky(SPD)
    assert_same(
        T.get([T.linalg.cholesky(SPD), T.linalg.cholesky(SPD, upper=True)]), [lower, lower.T]
    )
    assert_same(T.linalg.eigh(A, "U", False).eigenvalues.get(), np.linalg.eigvalsh(A, "U"))
    with pytest.raises(sg.ShapeError, match="both lower and upper"):
        T.linalg.cholesky(SPD, lower=True, upper=True)


def test_linalg_under_a_gradient_on_an_open_batch():
    b = T.Placeholder((4, None))
    solved = T.linalg.cho_solve(T.linalg.cho_factor(SPD), b)
    assert solved.shape == (4, None)
    slope = sg.gradients((b * solved).sum(), b)
    assert_same(slope.get({b: X.T}), 2 * np.linalg.solve(SPD, X.T))


SPECIAL = {
    "entr erfc erfinv expit i0e i1 i1e log_ndtr logit ndtr ndtri": lambda x: (x,),
    "betaln gammainc gammaincc xlog1py xlogy": lambda x: (x, 1 - x),
    "betainc": lambda x: (2.0, 3.0, x),
    "multigammaln": lambda x: (x + 2, 3),
    "polygamma": lambda x: (1, x),
    "zeta": lambda x: (x + 2, x),
}


def test_special_functions_agree_with_scipy():
    x = T.Placeholder((None, 4))
    calls = {name: arguments for names, arguments in SPECIAL.items() for name in names.split()}
    outputs = {name: getattr(T, name)(*arguments(x)) for name, arguments in calls.items()}
    for name, found in sg.function(x, outputs=outputs)(X).items():
        assert_same(found, getattr(scipy.special, name)(*calls[name](X)), err_msg=name)


def test_slicing_and_reshaping_agree_with_numpy():
    x, i = T.Placeholder((None, 2, 3, 1, 2)), T.Placeholder((), "int32")
    data = RNG.normal(size=(3, 2, 3, 1, 2)).astype("float32")
    pairs = [
        (T.dynamic_index_in_dim(x, i, 2), data[:, :, 1:2]),
        (T.dynamic_slice_in_dim(x, i, 2, 2), data[:, :, 1:]),
        (T.index_in_dim(x, 1, 1, keepdims=False), data[:, 1]),
        (T.index_take(x[0], [np.array([1, 0]), np.array([2, 2])], (0, 1)), data[0, [1, 0], 2]),
        (x.flatten2d(), data.reshape(3, 12)),
        (T.flatten3d(x), data.reshape(3, 2, 6)),
        (T.flatten4d(x), data.reshape(3, 2, 3, 2)),
        (T.dimshuffle(x[..., 0, 0], (2, "x", 0, 1)), data[..., 0, 0].transpose(2, 0, 1)[:, None]),
        (T.complex(x, 2 * x).conjugate(), data - 2j * data),
        (T.rsqrt(x * x), 1 / abs(data)),
    ]
    found = sg.function(x, i, outputs=[ours for ours, _ in pairs])(data, 1)
    assert [x.shape for x in found] == [expected.shape for _, expected in pairs]
    assert_same(found, [expected for _, expected in pairs])
