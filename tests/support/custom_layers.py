"""A custom layer that changes shape, reads neighbours, and has two arrays."""

from cldarknet import custom


@custom.register
class Blend(custom.Layer):
    section = "blend"
    source = "blend.cl"

    filters: int = 5
    stride: int = 2
    shift: float = -0.125
    squash: bool = True

    def output_shape(self, channels, height, width):
        if self.stride < 1:
            raise ValueError("stride must be above 0.")
        return self.filters, -(-height // self.stride), -(-width // self.stride)

    def parameters(self, channels, height, width, random):
        return {"matrix": random.normal(0, 0.5, (self.filters, channels)), "gain": 2}
