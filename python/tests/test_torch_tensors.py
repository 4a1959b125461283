"""PyTorch's tensors whose memory does not tell the whole story."""

import pytest

import strop

torch = pytest.importorskip("torch")
forward_ad = torch.autograd.forward_ad
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning")


@pytest.fixture
def a(leaf):
    """A matrix whose product with itself has a recipe already."""
    a = leaf(4, 4).detach()
    strop.gemm(a, a)
    return a


@torch.no_grad()
def test_views_with_no_contiguous_dimension(leaf):
    a, c, out = leaf(8, 8)[::2, ::2], leaf(), leaf(4, 8)[:, 1::2]
    torch.testing.assert_close(strop.gemm(a, a, c, out=out), a @ a + c)


def test_autograd_notices_a_write_to_out(leaf):
    a = leaf(4, 4)
    saved = a.exp()
    with torch.no_grad():
        strop.gemm(a, a, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        saved.sum().backward()


def test_lazy_negation(a):
    column = torch.tensor([1 + 2j, 3 + 4j], device=a.device).conj().imag.unsqueeze(-1)
    assert strop.gemm(a.new_ones(1, 2), column).item() == -6
    for negated in torch.complex(a, a).conj().imag, torch._neg_view(a.clone()):
        torch.testing.assert_close(strop.gemm(a, negated), -a @ a)
        assert strop.gemm(a, a, out=negated) is negated
        torch.testing.assert_close(negated, a @ a)


def test_a_zero_tensor(a):
    assert not strop.gemm(a, torch._efficientzerotensor(12, 4, device=a.device)[8:]).any()


def test_misaligned_weights_have_a_gradient():
    w = torch.frombuffer(bytearray(434), dtype=torch.float32, offset=2).view(4, 3, 3, 3).normal_().requires_grad_()
    x = torch.randn(2, 3, 5, 5)
    results = [conv(x, w) for conv in (strop.conv, strop.torch.conv, torch.conv2d)]
    *ours, theirs = [(y, *torch.autograd.grad(y.square().sum(), w)) for y in results]
    torch.testing.assert_close(ours, [theirs] * 2, rtol=1e-4, atol=1e-4)


class Wrapper(torch.Tensor):
    """Has no memory of its own, like a DTensor or a masked tensor."""

    @staticmethod
    def __new__(cls, like):
        return cls._make_wrapper_subclass(cls, like.shape, like.stride(), 64, device=like.device)

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return NotImplemented


def test_a_subclass_is_taken_unless_it_redefines_operations(a):
    class Plain(torch.Tensor):
        pass

    torch.testing.assert_close(strop.gemm(a.as_subclass(Plain), torch.nn.Parameter(a, False)), a @ a)
    with pytest.raises(TypeError, match="gemm: b is a Wrapper, which defines __torch_dispatch__"):
        strop.gemm(a, Wrapper(a))
    with pytest.raises(TypeError, match="graph: w is a Wrapper"):
        strop.Graph().constant("w", Wrapper(a))


@pytest.mark.parametrize("transform", [torch.func.functionalize, torch.func.vmap, torch.func.jacrev, torch.func.jacfwd])
def test_a_transform_is_refused(a, transform):
    with pytest.raises(TypeError, match="gemm: b is wrapped by a transform"):
        transform(lambda b: strop.gemm(a, b[4:]))(torch.cat([a, a]))


def test_a_tangent_is_refused(a):
    with forward_ad.dual_level():
        torch.testing.assert_close([strop.gemm(a, a), strop.torch.linear(a, a.T)], [a @ a] * 2)
        with pytest.raises(TypeError, match="gemm: b has a tangent"):
            strop.gemm(a, forward_ad.make_dual(a, a))


def test_a_trace_takes_only_the_operators(a):
    with pytest.raises(TypeError, match=r"gemm: a is being traced by torch\.jit"):
        torch.jit.trace(lambda a: strop.gemm(a, a), a)
    torch.testing.assert_close(torch.jit.trace(lambda a: strop.torch.linear(a, a), a)(2 * a), 4 * a @ a.T)


def test_tensors_that_cannot_be_taken():
    a, freed = torch.ones(4, 4), torch.ones(8, 4)[4:]
    freed.untyped_storage().resize_(0)
    with pytest.raises(TypeError, match="gemm: b is from NumPy, but a is from PyTorch"):
        strop.gemm(a, a.numpy())
    for other in (a.to("meta"), a.to_sparse(), a.bool(), torch.complex(a, a).conj(), freed):
        with pytest.raises((TypeError, ValueError), match="gemm: b "):
            strop.gemm(a, other)
