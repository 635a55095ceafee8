"""The matrix product that every convolution is built on."""

import numpy as np
from numpy.typing import ArrayLike

from cldarknet.base.arguments import as_floats
from cldarknet.base.errors import CldarknetError
from cldarknet.graph.operations import Convolution, Graph, Window
from cldarknet.graph.tensors import Floats, Parameter, Shape, Tensor
from cldarknet.network.executor import Executor
from cldarknet.runtime.selection import DeviceSpec, select_device


def gemm(a: ArrayLike, b: ArrayLike, device: DeviceSpec = None) -> Floats:
    """Return the float32 product of an [m][k] and a [k][n] matrix."""
    left, right = as_floats(a, "a"), as_floats(b, "b")
    if left.ndim != 2 or right.ndim != 2 or left.shape[1] != right.shape[0]:
        raise CldarknetError(f"cannot multiply matrices of shapes {left.shape} and {right.shape}.")
    if not left.size or not right.size:
        return np.zeros((left.shape[0], right.shape[1]), np.float32)
    executor = Executor(product_graph(right), select_device(device))
    return executor.forward(left[:, :, None, None])[0][:, :, 0, 0]


def product_graph(b: Floats) -> Graph:
    """A 1x1 convolution by `b`. Each row of the left matrix is a picture of one pixel."""
    x, y = Tensor(Shape(b.shape[0], 1, 1)), Tensor(Shape(b.shape[1], 1, 1))
    weights = Parameter(b.T[:, :, None, None])
    return Graph(x, (Convolution((x,), y, weights, None, Window((1, 1))),), (y,))
