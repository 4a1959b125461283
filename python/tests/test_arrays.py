"""Layouts, `out`, threads and bad arguments."""

import concurrent.futures
import subprocess
import sys
import threading

import numpy as np
import pytest

import strop
from support import assert_close, misaligned, normal

rng = np.random.default_rng(0)
A, B = normal(rng, 6, 4), normal(rng, 4, 5)
X, W = normal(rng, 2, 4, 6, 6), normal(rng, 8, 4, 3, 3)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)])
def test_the_output_has_the_memory_format_of_the_input(arrays, order):
    if arrays.framework == "jax":
        pytest.skip("JAX has one memory format")
    y = strop.conv(arrays.put(X, order), arrays.put(W))
    strides = y.stride() if arrays.framework == "torch" else y.strides
    assert tuple(np.argsort(strides)[::-1]) == order


def test_gradients_have_the_memory_format_of_dy():
    dy = normal(rng, 2, 4, 4, 8).transpose(0, 3, 1, 2)
    assert strop.conv_backward_data(dy, W, X.shape).transpose(0, 2, 3, 1).flags.c_contiguous
    assert strop.conv_backward_weight(dy.copy(), X, W.shape).flags.c_contiguous


def test_views_are_read_in_place():
    big = normal(rng, 20, 20)
    for a in (big[:6, :4], big[1:7, 1:5], big[:12:2, 11::-3], np.broadcast_to(big[0, :4], (6, 4)), read_only(A)):
        assert_close(strop.gemm(a, B), a @ B)


@pytest.mark.parametrize("offset", [1, 2])
@pytest.mark.parametrize("slot", range(5))
def test_each_operand_can_be_misaligned(slot, offset):
    given = [normal(rng, *shape) for shape in ((6, 4), (4, 5), (6, 5), (5,), (6, 5))]
    given[slot] = misaligned(given[slot], offset)
    a, b, c, bias, out = given
    for _ in range(2):  # No copy outlives its call.
        assert strop.gemm(a, b, c, bias=bias, out=out) is out
        assert_close(out, a @ b + c + bias)
        given[slot][...] = normal(rng, *given[slot].shape)


def test_misaligned_views():
    big = misaligned(normal(rng, 20, 20))
    for a in (big[1:7, 1:5], big[:12:2, 11::-3], np.broadcast_to(big[0, :4], (6, 4)), big[:0, :4]):
        assert_close(strop.gemm(a, B), a @ B)
    whole = misaligned(np.full((6, 9), 7, np.float32))
    strop.gemm(A, B, whole[:, 2:7], out=whole[:, 2:7])
    assert_close(whole, np.pad(A @ B, [(0, 0), (2, 2)]) + 7)

    both = misaligned(np.zeros(6, np.int64), 4)
    strop.merge(*map(misaligned, map(np.array, ([1, 3], [2], [4, 6], [5]))), out=(both[::2], both[1::2]))
    assert both.tolist() == [1, 4, 2, 5, 3, 6]
    assert_close(strop.explore(strop.gemm, misaligned(A), B).run(), A @ B)


def test_out_is_written_and_returned_and_its_gaps_are_not(arrays):
    whole = arrays.put(np.full((6, 9), 7, np.float32))
    out = whole[:, 2:7]
    if arrays.framework == "jax":
        with pytest.raises(TypeError, match="gemm: out is given, but JAX arrays cannot be written to"):
            strop.gemm(arrays.put(A), arrays.put(B), out=out)
        return
    assert strop.gemm(arrays.put(A), arrays.put(B), out, out=out) is out
    assert_close(arrays.get(whole), np.pad(A @ B, [(0, 0), (2, 2)]) + 7)


def test_repeated_calls_give_new_arrays_and_follow_their_arguments(arrays):
    a, b = arrays.put(A), arrays.put(B)
    first, second, scaled = strop.gemm(a, b), strop.gemm(arrays.put(-A), b), strop.gemm(a, b, alpha=3)
    for result, factor in ((first, 1), (second, -1), (scaled, 3)):
        assert_close(arrays.get(result), factor * A @ B)


def test_more_kinds_of_call_than_are_remembered():
    one = np.ones((1, 1), np.float32)
    assert [strop.gemm(one, one, alpha=alpha).item() for alpha in range(-2, 4200)] == list(range(-2, 4200))


def test_an_array_of_another_library():
    class Foreign:
        def __init__(self, array):
            self.array = array

        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

        def __array_namespace__(self):
            return Foreign

        @staticmethod
        def from_dlpack(array):
            return Foreign(array)

    assert_close(strop.gemm(Foreign(A), Foreign(B)).array, A @ B)
    assert_close(strop.gemm(Foreign(misaligned(A)), Foreign(B)).array, A @ B)
    assert_close(strop.gemm(Foreign(A), Foreign(B), out=Foreign(misaligned(0 * A @ B))).array, A @ B)


def test_other_threads_run_during_a_call():
    """With no switch of threads by the clock, the main one can go on only if the call releases the GIL."""
    a, stop, calls = normal(rng, 256, 256), threading.Event(), []
    strop.gemm(a, a)

    def work():
        while not stop.is_set() and len(calls) < 2000:
            calls.append(strop.gemm(a, a).shape)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread = threading.Thread(target=work)
        thread.start()
        stop.set()
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert len(calls) < 2000


def test_many_threads():
    inputs = [normal(rng, 1 + index % 7, 4) for index in range(200)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for a, d in zip(inputs, pool.map(lambda a: strop.gemm(a, B), inputs), strict=True):
            assert_close(d, a @ B)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: strop.gemm(A, A), ValueError, "gemm: a has 4 columns, but b has 6 rows"),
        (lambda: strop.gemm(A.tolist(), B), TypeError, "gemm: a is a list, but must be an array"),
        (lambda: strop.gemm(A, None), TypeError, "gemm: b is a NoneType"),
        (lambda: strop.gemm(A.astype(float), B.astype(float)), ValueError, "f64"),
        (lambda: strop.gemm(A.astype(np.complex64), B), TypeError, "gemm: a has the type complex64"),
        (lambda: strop.gemm(A.astype(">f4"), B), TypeError, "gemm: a has a type, byte order"),
        (lambda: strop.gemm(np.ma.masked_less(A, 0), B), TypeError, "gemm: a has a mask"),
        (lambda: strop.gemm(A, B, out=np.ma.masked_less(A @ B, 0)), TypeError, "gemm: out has a mask"),
        (lambda: strop.gemm(A, B, out=read_only(A @ B)), ValueError, "gemm: out is read-only"),
        (lambda: strop.gemm(A, B, out=A.copy()), ValueError, r"has shape \[6, 4\], but the inputs give \[6, 5\]"),
        (lambda: strop.gemm(A, B[:, :4], out=A), ValueError, "gemm: d overlaps a"),
        (lambda: strop.gemm(A, B, beta=2), ValueError, "gemm: beta is 2.0, but there is no c"),
        (lambda: strop.gemm(A, B, activation="tanh"), ValueError, "gemm: activation is 'tanh', but must be one of"),
        (lambda: strop.gemm(A, B, out_dtype="bf16"), TypeError, "NumPy has no bfloat16"),
        (lambda: strop.gemm(A, B, out_dtype="real"), TypeError, "gemm: out_dtype is 'real'"),
        (lambda: strop.conv(X, W, groups=2), ValueError, "conv: x has 4 channels, but w expects 8"),
        (lambda: strop.conv(X, W, stride=0, padding="same"), ValueError, "conv: stride is 0"),
        (lambda: strop.conv(X, W, stride=1.5), TypeError, "conv: stride is 1.5, but must be an integer"),
        (lambda: strop.conv(X, W, dilation=2**70), ValueError, "overflows 64 bits"),
        (lambda: strop.conv(X, W, padding="full"), ValueError, "conv: padding is 'full'"),
        (lambda: strop.conv(X, W, padding=[(1, 2, 3), 1]), ValueError, "a pair"),
        (lambda: strop.conv(X, W, padding=(1, 1, 1)), ValueError, "conv: padding has 3 values"),
        (lambda: strop.conv_backward_data(X, W, (2, 4)), ValueError, "x_shape is .2, 4., but dy has 4 dimensions"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_importing_needs_numpy_alone():
    program = "import strop, sys; sys.exit(bool({'torch', 'ray', 'jax', 'cupy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_the_command():
    command = [sys.executable, "-c", "from strop._command import main; main()", "--version"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip() == strop.__version__
