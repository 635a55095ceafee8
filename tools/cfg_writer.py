"""A small language for writing Darknet cfgs. Each call adds a layer and returns its number."""

from collections.abc import Sequence

Value = int | float | str | Sequence[float]


class CfgWriter:
    def __init__(self, title: str, **net: Value) -> None:
        self.activation = "leaky"  # of the convolutions that follow
        self.last = -1
        self._text = f"# {title}\n# Written by tools/write_cfgs.py.\n{_section('net', net)}"

    def __str__(self) -> str:
        return self._text

    def layer(self, kind: str, **options: Value) -> int:
        self.last += 1
        self._text += _section(kind, options, f"# {self.last}\n")
        return self.last

    def conv(
        self, filters: int, size: int, stride: int = 1, after: int | None = None, **changes: Value
    ) -> int:
        """A convolution with batch norm, on the last layer or on the one that `after` names."""
        if after is not None:
            self.route(after)
        shape = {"filters": filters, "size": size, "stride": stride, "pad": 1}
        options: dict[str, Value] = {"batch_normalize": 1, **shape, "activation": self.activation}
        return self.layer("convolutional", **options | changes)

    def predict(self, filters: int, activation: str = "linear") -> int:
        """A 1x1 convolution with biases, as before a head."""
        shape = {"filters": filters, "size": 1, "stride": 1, "pad": 1}
        return self.layer("convolutional", **shape, activation=activation)

    def maxpool(self, size: int = 2, stride: int = 2) -> int:
        return self.layer("maxpool", size=size, stride=stride)

    def upsample(self) -> int:
        return self.layer("upsample", stride=2)

    def route(self, *layers: int, **options: Value) -> int:
        return self.layer("route", layers=[self._relative(layer) for layer in layers], **options)

    def shortcut(self, source: int, activation: str = "linear", **options: Value) -> int:
        joined: dict[str, Value] = {"from": self._relative(source), "activation": activation}
        return self.layer("shortcut", **joined | options)

    def _relative(self, layer: int) -> int:
        return layer - self.last - 1


def _section(kind: str, options: dict[str, Value], comment: str = "") -> str:
    lines = (
        f"{key}={','.join(map(str, value)) if isinstance(value, list | tuple) else value}\n"
        for key, value in options.items()
    )
    return f"\n{comment}[{kind}]\n{''.join(lines)}"
