"""`bprop.numpy` beside NumPy, which decides each shape, dtype and value. Each row is tried under every transform."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bprop
import bprop.numpy as xp
from bprop import Tensor

rng = np.random.default_rng(0)
FLOATS = {
    "v": np.array([0.9, -2.0, 3.2]),
    "p": np.array([0.3, 0.5, 0.8]),
    "x": rng.normal(size=(2, 3)),
    "c": rng.normal(size=(2, 3, 4)),
    "q": np.array([[2.0, 1.0], [0.5, 3.0]]),
    "s": np.array([[2.0, 0.4], [0.4, 3.0]]),
}
OTHERS = {
    "f": np.float32([0.1, 0.2, 0.3]),
    "h": np.float16([0.5, 2, 3]),
    "i": np.array([2, 0, 2]),
    "j": np.int32([2, 0, 1]),
    "k": np.array(1),
    "m": np.array([True, False, True]),
    "u": np.uint8([250, 7, 128]),
}

# `np` is NumPy, or `bprop.numpy`, or NumPy's own functions on tensors.
ROWS = """
    np.sin(v) + np.tanh(v) * np.exp(v); np.log1p(p) - np.expm1(p); np.arctan2(v, p); np.hypot(v, 2); np.sqrt(j)
    np.power(p, v); np.power(i, j); np.maximum(v, 0); np.fmod(v, 0.7); np.remainder(v, 0.7); np.floor_divide(j, 2)
    np.sign(v) * np.cbrt(v); np.copysign(p, v); np.signbit(-0.0 * v); np.round(v, 1); np.heaviside(v, p)
    np.logaddexp(v, f); np.isclose(v, 0.9); np.nan_to_num(v); np.clip(v, -1, p); np.deg2rad(v); np.sinc(v)
    np.logical_xor(m, v > 1); np.left_shift(u, 1); np.right_shift(-j, 1); np.invert(u); np.where(m, v, f); v * (v > 0)
    1 - m; i * 0.5; 0.9**k; v * [1, 2, 3]; i + j; f + v; u + u; u / 255; u * j; u > -1; h * f; h + 1; m & i
    np.sum(c, (0, 2), keepdims=True); np.sum(c, ()); np.prod(x, 1); np.sum(m); np.mean(u); np.max(u); np.min(c, -1)
    np.var(c, (0, 1), ddof=1); np.std(x, 1, keepdims=True); np.var(v, ddof=0.5); np.ptp(x, 0); np.average(x, 1, p)
    np.median(c, (0, 2)); np.quantile(c, [0.2, 0.9], 1, keepdims=True); np.percentile(v, 30); np.cov(x); np.corrcoef(x)
    np.nanmean(np.where(m, v, np.nan)); np.nanmax(np.where(m, np.nan, x), 1); np.count_nonzero(x > 0, 0); np.all(x, 1)
    np.cumsum(x); np.cumprod(x, 1); np.diff(x, 2, prepend=0); np.diff(m); np.gradient(c, 0.5, axis=2)
    np.trapezoid(x, p); np.argmax(c, 1, keepdims=True); np.argmin(x); np.sort(x, None); np.argsort(c, 1)
    np.searchsorted(p, x); np.isin(j, i); np.take(c, i, 2); np.take(c, [[5], [-1]])
    np.take_along_axis(c, i[None, :, None], 2); np.select([m, v < 0], [v, p]); np.reshape(c, (4, -1), order="F")
    np.transpose(c, (2, 0, 1)); np.moveaxis(c, (0, 1), (2, 0)); np.swapaxes(c, 0, -1); np.expand_dims(x, (0, -1))
    np.squeeze(c[:1, :, :1]); np.broadcast_to(v, (2, 3)); np.atleast_2d(v); np.flip(c, (0, 2))
    np.concatenate([x, f[None]]); np.concatenate([x, v], None); np.stack([v, i], -1); np.vstack([x, v])
    np.hstack([v, p]); np.column_stack([v, x.T]); np.append(x, v); np.array_split(c, 3, 2)[1]
    np.split(c, [1, 3], 2)[1]; np.tile(x, (2, 1, 2)); np.roll(c, (1, -2), (0, 2)); np.roll(x, 4); np.repeat(x, 2, 1)
    np.repeat(v, [0, 3, 1]); np.diag(v, -1); np.diag(x, 1); np.pad(x, 1)
    np.pad(x, ((0, 1), (2, 0)), constant_values=(7, 8)); np.pad(x, 4, "reflect"); np.pad(v, (1, 2), "wrap")
    np.tril(c, 1); np.triu(v); np.full_like(x, 2); np.ones_like(x, bool); np.linspace(v, p, 4, False)
    np.meshgrid(v, i)[0]; np.dot(x, v); np.dot(x.T, c.T[:, :2]); np.inner(x, x); np.vdot(x, x); np.outer(x, v)
    np.kron(q, x); np.cross(x, v); np.tensordot(x, c, ([1, 0], [1, 0])); np.einsum("bij,bkj->bik", c, c)
    np.einsum("i,i", i, j); np.trace(c, 1, 1, 2); i @ j; u[:, None] @ u[None]; x @ f; np.convolve(v, x[0, :2])
    np.convolve(p[:2], c.ravel(), "same"); np.correlate(p[:2], v, "full"); np.correlate(c[0, 0], v[:2], "same")
    np.interp(v, p, x[0], right=5); np.polyval(v, x); np.linalg.norm(c); np.linalg.norm(c, 1, (2, 0), True)
    np.linalg.norm(x, 3, 1); np.linalg.norm(x, "nuc"); np.linalg.solve(q, x); np.linalg.solve(q, v[:2])
    np.linalg.inv(q); np.linalg.det(q); np.linalg.slogdet(-q)[1]; np.linalg.cholesky(q @ q.T)
    np.linalg.eigvalsh(q, "U"); np.linalg.svd(c, compute_uv=False); np.linalg.pinv(x); abs(np.linalg.qr(x)[1])
    np.linalg.matrix_power(q, -3); np.linalg.matrix_rank(c); np.linalg.lstsq(x.T, v, None)[0]; np.linalg.cond(q)
    np.linalg.multi_dot([q, x, v]); np.linalg.eigvals(s).real.sum(); np.linalg.slogdet(q + 1j * s)[1]
    abs(np.fft.fft(x, 4)); np.fft.irfft(np.fft.rfft(c, axis=1) * 2j, 3, 1); np.fft.ifft2(c, norm="ortho").imag
    np.fft.hfft(v + 1j * p); np.fft.fftshift(c, (0, 2)); np.angle(v + 1j * p); np.log1p(p * 0.3j).real
    np.var(v * 1j + p); c[1, :, i]; c[:, i, i]; c[k, None, [0, 2]]; c[i[:2, None] // 2, ..., j]; c[:, i, ..., j]
    c[..., i, ::-2]; c[[], 1]; c[:, np.array([True, False, True]), 1:]; c[True]; v[np.array(False)]
    c[np.int64(1), :, u[1] % 4]; c[:, k]; x.max(1); x.std(ddof=1); x.clip(max=0); c.transpose(1, 0, 2); c.mT
    c.flatten("F"); divmod(v, 1.5)[1]; x.repeat(2)
    np.block([[q, x], [1, 2, v]]); np.dstack([x, x]); np.insert(x, 1, v[:2], 1); np.delete(c, [0, 2], 2); np.rot90(c, 3)
    np.resize(v, (2, 4)); np.diagflat(q, 1); np.hsplit(x, 3)[1]; np.compress([0, 1, 1], x, 1); np.choose(i, [v, p, 0])
    np.nanstd(np.where(m, x, np.nan), 1, ddof=1); np.nanmedian(np.where(m, v, np.nan)); np.digitize(v, [0, 1])
    np.partition(v, 1)[1]; np.unravel_index(c.argmax(), c.shape)[1]; np.modf(p * 7)[0]; np.ldexp(v, j); np.vander(v, 4)
    np.logaddexp2(v, 1); np.matvec(c.mT, x); np.vecmat(x, c); np.polyfit(v, x.T, 1); np.geomspace(p, 2, 4)
    np.apply_along_axis(lambda r: r[:2, None] * r, 1, c); np.meshgrid(v, i, p, sparse=True)[1]; x.flat[4]
"""
# Their shapes depend on the data.
EAGER_ROWS = """
    v[m]; c[x > 0]; c[:, m, 1]; np.nonzero(x > 0)[1]; np.argwhere(x > 0); np.unique(i); np.bincount(i, v)
    np.unique(c.round(), return_inverse=True)[1].reshape(-1); np.unique(i + 1j * m); np.array([v[0], 2 * v[1], 1])
"""


def rows(text):
    return [row.strip() for line in text.splitlines() for row in line.split(";") if row.strip()]


def by_numpy(row, floats=FLOATS):
    return np.asarray(eval(row, {"np": np} | floats | OTHERS))


def function(row, namespace=xp):
    return lambda floats, others: Tensor(eval(row, {"np": namespace} | bprop.tree.map(Tensor, floats | others)))


def assert_same(found, expected):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert_allclose(found.numpy(), expected, rtol=1e-6 if expected.dtype == np.float32 else 1e-12, atol=1e-14)


def assert_derivatives(row, engine):
    """Both modes, against NumPy's differences along one direction."""
    expected, f = by_numpy(row), function(row)
    assert_same(engine(f)(FLOATS, OTHERS), expected)
    if expected.dtype != np.float64:
        return
    rng = np.random.default_rng(1)
    dout, step = rng.normal(size=expected.shape), bprop.tree.map(lambda a: rng.normal(size=a.shape), FLOATS)
    above, below = (by_numpy(row, bprop.tree.map(lambda a, d, h=h: a + h * d, FLOATS, step)) for h in (1e-6, -1e-6))
    slope = (above - below) / 2e-6
    gradient = engine(bprop.grad(lambda floats, others: (f(floats, others) * dout).sum()))(FLOATS, OTHERS)
    along = sum(np.vdot(gradient[name].numpy(), step[name]) for name in FLOATS)
    assert_allclose(along, np.vdot(slope, dout), rtol=1e-6, atol=1e-7)
    assert_allclose(bprop.jvp(lambda floats: f(floats, OTHERS), FLOATS, step)[1].numpy(), slope, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("row", rows(ROWS))
def test_a_row_gives_numpys_values_and_derivatives(row):
    assert_derivatives(row, lambda f: f)
    assert_derivatives(row, bprop.jit)


@pytest.mark.parametrize("row", rows(ROWS))
def test_a_row_batches_through_numpys_own_functions(row):
    other = bprop.tree.map(lambda a: 1.1 * a, FLOATS)
    stacks = bprop.tree.map(lambda *both: np.stack(both), (FLOATS, OTHERS), (other, OTHERS))
    assert_same(bprop.vmap(function(row, np))(*stacks), np.stack([by_numpy(row), by_numpy(row, other)]))


@pytest.mark.parametrize("row", rows(EAGER_ROWS))
def test_an_eager_row(row):
    assert_derivatives(row, lambda f: f)


def test_a_mask_under_jit_gives_what_depends_on_the_data():
    slope = bprop.jit(bprop.grad(lambda x: (x[x > 0] ** 2).sum()))
    assert slope(np.array([1.0, -1.0, 3.0])).tolist() == [2, 0, 6]


def random_entry(rng, extent):
    choices = [
        lambda: int(rng.integers(-extent, extent)),
        lambda: slice(*(rng.choice([None, -2, 0, 1, 5]) for _ in "ab"), rng.choice([None, -1, 2])),
        lambda: rng.integers(-extent, extent, [(), (2,), (3, 1)][rng.integers(3)]),
        lambda: np.roll(np.arange(extent) < 2, rng.integers(extent)),
    ]
    return choices[rng.integers(len(choices))]()


@pytest.mark.parametrize("seed", range(60))
def test_any_index_reads_and_updates_as_in_numpy(seed, engine):
    rng, x = np.random.default_rng(seed), FLOATS["c"]
    entries = [random_entry(rng, extent) for extent in x.shape]
    if rng.random() < 0.5:
        start = rng.integers(4)
        entries[start : start + rng.integers(2)] = [...]
    if rng.random() < 0.3:
        entries.insert(rng.integers(4), None)
    index = tuple(entries)
    values = rng.normal(size=np.shape(x[index]))
    assert_same(engine(lambda x: Tensor(x)[index])(x), np.asarray(x[index]))
    for method, ufunc in ("set", None), ("add", np.add), ("multiply", np.multiply), ("max", np.maximum):
        expected = x.copy()
        ufunc.at(expected, index, values) if ufunc else expected.__setitem__(index, values)
        assert_same(engine(lambda x, v, name=method: getattr(Tensor(x).at[index], name)(v))(x, values), expected)


def test_updates_have_gradients_and_take_traced_indices(engine):
    def f(x, values, row):
        x = Tensor(x)
        return (x.at[row, 1:].set(values).at[x > 4].add(values[0]) * np.arange(6).reshape(2, 3)).sum()

    x, values = engine(bprop.grad(f, (0, 1)))(np.arange(6.0).reshape(2, 3), np.ones(2), np.array(0))
    assert (x.tolist(), values.tolist()) == ([[0, 0, 0], [3, 4, 5]], [6, 2])


def test_outside_a_transform_numpys_functions_give_what_they_give_for_arrays():
    x = Tensor(FLOATS["x"])
    for name in ["max", "std", "cumsum", "transpose", "squeeze", "argmax", "real", "sin", "concatenate", "round"]:
        found, expected = getattr(np, name)(x), getattr(np, name)(FLOATS["x"])
        assert type(found) is type(expected)
        assert_allclose(found, expected, rtol=0)
    assert type(np.sum(x)) is type(np.mean(x)) is type(np.flip(x)) is type(FLOATS["v"] * x) is Tensor


def test_results_of_the_first_release_keep_their_dtypes():
    n, f = Tensor([3, 4]), Tensor([1.0], "float32")
    assert [(n / n).dtype, (n * 2.0).dtype, (f * np.float64(2)).dtype] == ["float32", "int64", "float32"]
    assert [xp.divide(n, n).dtype, xp.multiply(n, 2.0).dtype, xp.sum(n.astype("int32")).dtype] == ["f8", "f8", "i8"]


def test_promotion_is_numpys():
    names = ["bool", "uint8", "int8", "int32", "int64", "float16", "float32", "float64", "complex64", "complex128"]
    for a in names:
        for b in [*names, True, 1, 1.0, 1j]:
            expected = np.promote_types(a, b) if isinstance(b, str) else xp.result_type(np.ones(1, a) * b)
            assert xp.result_type(a, b) == ("int32" if expected == "int16" else expected), (a, b)


def test_a_counter_of_a_loop_stays_a_number_through_a_function(engine):
    def series(x):
        return bprop.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, s[1] + x * xp.exp(-s[0])), (0, 0 * x))[1]

    assert_same(engine(series)(np.float32(1)), np.exp(-np.arange(3)).sum().astype("f4"))


def test_ufuncs_of_scipy_and_methods_of_ufuncs_keep_the_gradient():
    from scipy.special import digamma, gammaln

    assert_allclose(bprop.grad(gammaln)(2.5).item(), digamma(2.5))
    slope = bprop.grad(lambda x: np.maximum.reduce(np.multiply.outer(x, [1, 2])).sum())
    assert slope(np.array([1.0, 4.0])).tolist() == [0, 3]


def add_into_array(x):
    total = np.zeros(3)
    total += x


@pytest.mark.parametrize(
    ("f", "kind", "phrase"),
    [
        (lambda x: np.take(x, [0], mode="wrap"), TypeError, "mode"),
        (lambda x: np.max(x, initial=0), TypeError, "initial"),
        (lambda x: np.sin(x, where=True), TypeError, "`where`"),
        (lambda x: np.pad(x, 1, "mean"), ValueError, "`mode`"),
        (lambda x: xp.zeros(2, device="gpu"), ValueError, "`device`"),
        (np.unwrap, TypeError, "`numpy.unwrap` has no counterpart"),
        (np.asarray, (TypeError, RuntimeError), "compute with `bprop.numpy`"),
        (add_into_array, TypeError, r"`a = a \+ x`"),
        (lambda x: x.__setitem__(0, 1), TypeError, r"x\.at\[index\]"),
        (lambda x: np.copyto(x, 1), TypeError, r"x\.at\[index\]"),
        (lambda x: xp.arange(3).at[0].set(x[0]), TypeError, "int64 cannot hold float64"),
        (lambda x: x[np.ones(2, bool)], IndexError, "mask of shape"),
        (lambda x: x[[0], [0]], IndexError, "too many"),
        (lambda x: x[[0.5]], TypeError, "integers"),
        (lambda x: xp.pow(2, xp.asarray([-1])), ValueError, "negative power"),
        (lambda x: bprop.random.normal(x.astype(int)), ValueError, "`bprop.random.key`"),
    ],
)
def test_a_refusal_names_its_cause_in_pythons_words(f, kind, phrase, engine):
    with pytest.raises(kind, match=phrase) as refusal:
        engine(bprop.grad(f))(np.ones(3))
    assert ".rs" not in str(refusal.value)


def test_an_index_out_of_range_is_an_index_error():
    with pytest.raises(IndexError, match="5"):
        Tensor([1.0, 2.0])[[0, 5]]


def test_unchanged_functions_of_einops_and_scipy_are_differentiated(run, tmp_path):
    script = tmp_path / "libraries.py"
    script.write_text("""
import os
os.environ["SCIPY_ARRAY_API"] = "1"
import numpy as np, pytest, bprop
from einops.array_api import rearrange, reduce
from scipy import integrate, special

x = np.random.default_rng(0).normal(size=(2, 6))
for f in (
    lambda x: reduce(rearrange(x, "b (h w) -> w b h", h=2) ** 2, "w b h -> h", "max"),
    lambda x: special.softmax(x, axis=1)[0],
    lambda x: integrate.trapezoid(x**3, dx=0.5),
):
    bprop.check(f, inputs=[x])
    np.testing.assert_allclose(bprop.jit(f)(x).numpy(), f(x))
with pytest.raises(TypeError, match=r"x\\.at\\[index\\]"):
    bprop.grad(special.logsumexp)(x)
""")
    done = run("python", str(script))
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("side", [0, 1, 2, 5, 40])
@pytest.mark.parametrize("imaginary", [0, 1j])
def test_eig_decomposes_badly_scaled_matrices(side, imaginary):
    rng = np.random.default_rng(side)
    plain, scales = rng.normal(size=(3, side, side)), 2.0 ** rng.integers(-30, 30, side)
    plain = plain + imaginary * rng.normal(size=plain.shape)
    w, v = map(np.asarray, xp.linalg.eig(1e200 * plain * scales[:, None] / scales))
    assert_allclose(w / 1e200, np.sort_complex(np.linalg.eigvals(plain)), atol=1e-11)
    unscaled = v / scales[:, None] / np.linalg.norm(v / scales[:, None], axis=1, keepdims=True)
    assert_allclose(plain @ unscaled, unscaled * w[:, None] / 1e200, atol=1e-11)
    assert_allclose(np.linalg.norm(v, axis=1), 1)
