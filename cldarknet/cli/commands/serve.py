"""`cldarknet serve`."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import wraps
from pathlib import Path
from threading import Lock
from typing import Any

import click

from cldarknet.analytics.counting import Event
from cldarknet.base.errors import CldarknetError, logger
from cldarknet.base.output import check_spares_inputs
from cldarknet.cli import console, options
from cldarknet.cli.arguments import Arguments, further_models
from cldarknet.cli.detector_options import DetectorOptions, detector_options
from cldarknet.cli.run.options import every_option
from cldarknet.cli.run.result_files import EventLines
from cldarknet.cli.run.zone_options import zone_options
from cldarknet.media.discovery import expand, open_source
from cldarknet.media.source import PictureSource, Source
from cldarknet.models.catalogue import BUILT_IN
from cldarknet.serve.batching import ServedModel
from cldarknet.serve.http.access import Access
from cldarknet.serve.service import PLACES, Service
from cldarknet.serve.watching import WatchSettings
from cldarknet.stream.loop import Selection
from cldarknet.stream.zoning import Zoning
from cldarknet.tasks.box_predictor import BoxPredictor

log = logger(__name__)

_MOST_SOURCES = 64
_COUNT = click.IntRange(1)


def _several_models(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets those after the first as `others`."""

    @wraps(command)
    def parted(positional: Sequence[str], **values: Any) -> None:
        has_one = any(values[option] for option in ("model", "cfg", "weights"))
        others = further_models(positional, has_one)
        rest = [argument for argument in positional if argument not in others]
        command(positional=rest, others=[Arguments(model=one) for one in others], **values)

    return parted


@click.command()
@click.argument("positional", metavar="[MODEL...] [SOURCE...]", nargs=-1)
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", default=32168, help="0 takes a free one."
)
@click.option(
    "--host",
    metavar="ADDRESS",
    default="127.0.0.1",
    help="0.0.0.0 lets other machines in, which needs one of the next two.",
)
@click.option(
    "--token",
    envvar="CLDARKNET_TOKEN",
    metavar="TEXT",
    help="What clients must send. CLDARKNET_TOKEN keeps it out of the list of processes.",
)
@click.option("--trust-network", is_flag=True, help="Serve other machines without a token.")
@click.option(
    "--zmq", metavar="ENDPOINT", help="Also be Frigate's ZeroMQ detector, at tcp://... or ipc://..."
)
@click.option(
    "--queue",
    type=_COUNT,
    metavar="N",
    default=PLACES,
    help="Pictures that may wait. More get a 503.",
)
@_several_models
@detector_options
@options.device
@zone_options(file_may_be_new=True)
@click.option("--stride", type=_COUNT, metavar="N", default=1, help="Take every Nth frame.")
@every_option
@click.option("--blur", is_flag=True, help="Hide what is found in every picture that is served.")
@options.force
def serve(
    given: Arguments,
    others: Sequence[Arguments],
    wanted: DetectorOptions,
    port: int,
    host: str,
    token: str | None,
    trust_network: bool,
    zmq: str | None,
    queue: int,
    device: str | None,
    zoning: Zoning,
    events_path: str | None,
    stride: int,
    every: float | None,
    blur: bool,
    force: bool,
) -> None:
    """Run a detection service, with a page for trying photos and watching cameras.

    It answers POST /detect, and the requests of Frigate, Home Assistant and other clients of
    DeepStack or CodeProject.AI. MODEL and SOURCE are as for `detect`. Requests can choose further
    models by name, while the sources and the options about names and sizes go with the first.
    """
    service = Service(Access(host=host, token=token, trusts_network=trust_network), port, zmq)
    # SIGTERM is such an interrupt too, and the usual end. The files are closed after the service.
    with suppress(KeyboardInterrupt), ExitStack() as files, service:
        sources = _open(given.sources, zoning, Selection(every=every).snapshot_interval(True))
        check_spares_inputs(events_path, (one.path for one in sources), "--events")
        is_live = any(source.is_fleeting for source in sources)
        events, lock = files.enter_context(EventLines(events_path, force, is_live)), Lock()

        def write(new: Sequence[Event]) -> None:
            with lock:
                events.write(new)

        settings = WatchSettings(zoning=zoning, stride=stride, blurs=blur, on_events=write)
        models, tracking = _load(given, others, wanted, device)
        service.start(
            models, sources, tracking, settings, places=queue, min_confidence=wanted.thresh
        )
        places = service.url + (f" and {service.zmq.endpoint}" if service.zmq else "")
        console.note(f"Serving {', '.join(model.name for model in models)} at {places}")
        service.wait()
    for watched in service.watched:
        for line in watched.totals():
            console.note(line)
    console.note("Stopped.", "dim")


def _open(names: Sequence[str], zoning: Zoning, every: float | None) -> list[Source]:
    """Unlike `detect`, it does not start without one of them: nobody may be there to notice."""
    entries, shown = [entry for name in names for entry in expand(name)], Counter[str]()
    if len(entries) > _MOST_SOURCES:
        raise click.UsageError(
            f"that is {len(entries):,} sources, and the service watches {_MOST_SOURCES} at most. "
            "For a folder of files, use `cldarknet detect`."
        )
    if zoning and not entries:
        raise click.UsageError("lines, zones and events need a SOURCE to watch.")
    sources = [open_source(entry, shown, every) for entry in dict.fromkeys(entries)]
    for source in sources:
        if isinstance(source, PictureSource):
            with source.open():  # as videos and cameras have been
                pass
    try:
        zoning.check(sources)
    except CldarknetError as error:  # their shapes may be about to be drawn on the page
        log.warning(str(error))
    return sources


def _load(
    given: Arguments, others: Sequence[Arguments], wanted: DetectorOptions, device: str | None
) -> tuple[list[ServedModel], BoxPredictor]:
    """The models, and the first one's predictor for the sources."""
    names = [_model_name(one) for one in (given, *others)]
    if len(set(map(str.casefold, names))) < len(names):
        raise click.UsageError(f"each model needs a name of its own, and these are {names}.")
    detector, sentence = wanted.load(given, device)
    console.note(f"Using {detector.device}. {sentence}", "dim")
    models = [ServedModel(names[0], wanted.predictor(detector))]
    general = replace(wanted, size=None, letterbox=None, classes=())
    for name, other in zip(names[1:], others, strict=True):
        models.append(ServedModel(name, general.predictor(general.load(other, device)[0])))
    return models, wanted.predictor(detector, track=True)


def _model_name(given: Arguments) -> str:
    name = Path(given.model or given.cfg or BUILT_IN.name).name
    return re.sub(r"(?i)\.(onnx|cfg(\.txt)?)$", "", name)
