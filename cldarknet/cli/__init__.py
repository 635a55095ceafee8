"""The command line. Each command parses, calls and prints."""

import click

from cldarknet import __version__
from cldarknet.cli import bench, console, datasets, detect, listings, train
from cldarknet.errors import CldarknetError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            with console.in_use():
                return super().invoke(ctx)
        except CldarknetError as error:
            console.report(error)
        except MemoryError:
            console.report(CldarknetError("out of memory. Try a smaller batch, size or picture."))
        return ctx.exit(1)


@click.group(
    cls=_Commands,
    commands=[
        *(detect.detect, bench.bench, listings.devices, listings.info, listings.models),
        *(datasets.init, datasets.check, datasets.anchors, train.train, train.map_command),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__, prog_name="cldarknet")
def main() -> None:
    """Darknet/YOLO object detection on any OpenCL device.

    Start with: cldarknet detect --model yolov4-tiny photo.jpg
    """
