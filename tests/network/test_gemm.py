"""`cldarknet.gemm` against NumPy."""

import numpy as np
import pytest

from cldarknet import CldarknetError, gemm
from tests.support.builders import (
    assert_close,
)


@pytest.mark.parametrize(("m", "k", "n"), [(1, 1, 1), (5, 3, 7), (130, 67, 129), (3, 0, 2)])
def test_gemm(m, k, n):
    generator = np.random.default_rng(0)
    a, b = generator.standard_normal((k, m)).T, generator.standard_normal((k, n))
    product = gemm(a, b)
    assert product.dtype == np.float32
    assert_close([product], [a @ b])


def test_gemm_on_the_pipelined_engine(device):
    a, b = (np.random.default_rng(0).standard_normal(shape) for shape in ((70, 50), (50, 33)))
    assert_close([gemm(a, b, device=device.with_profile("fpga"))], [a @ b])


@pytest.mark.parametrize("b", [np.ones((4, 2)), np.ones(3), np.ones((3, 2), complex), "text"])
def test_gemm_refuses_what_it_cannot_multiply(b):
    with pytest.raises(CldarknetError, match=r"cannot multiply|real numbers"):
        gemm(np.ones((2, 3)), b)
