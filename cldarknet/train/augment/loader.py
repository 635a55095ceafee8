"""From examples to mini-batches. A set that fits stays on the device, others are streamed."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cldarknet.base.display import tracked
from cldarknet.base.errors import CldarknetError
from cldarknet.base.workers import Workers
from cldarknet.data.dataset import THREADS, Example
from cldarknet.kernels.target import Target, View
from cldarknet.kernels.train.augment import augment_launch, degrade_launches
from cldarknet.media.images.reader import Pixels, read_image
from cldarknet.runtime.queue import Buffer, Launch
from cldarknet.runtime.transfers import AsyncWrite
from cldarknet.train.augment.augmentation import Augmentation
from cldarknet.train.step import MiniBatch, Size

_CACHE_SHARE = 0.25  # of the device's memory
_ADDRESSABLE = 2**32 - 1


class Loader:
    """A mini-batch depends only on the seed and its number, so resuming needs no random state."""

    def __init__(
        self, examples: Sequence[Example], augmentation: Augmentation, target: Target, depth: int
    ) -> None:
        self._examples, self._augmentation, self._target = examples, augmentation, target
        queue = target.queue
        self._samples, self._photos = AsyncWrite(queue, depth), AsyncWrite(queue, depth)
        self._truths = AsyncWrite(queue, depth) if augmentation.adds_blur_or_noise else None
        # Photos far larger than the input are shrunk, to no less than twice its size.
        sizes = np.array([example.size for example in examples])
        self._factors = (sizes // (2 * np.array(augmentation.largest_size))).min(axis=1).clip(1)
        self._sizes = -(-sizes // self._factors[:, None])
        self._bytes = 3 * self._sizes.prod(axis=1)
        room = min(_CACHE_SHARE * queue.device.memory, queue.max_buffer, _ADDRESSABLE)
        self.cache_bytes = total if (total := int(self._bytes.sum())) <= room else 0
        self._cache: Buffer | None = None
        self._starts = self._bytes.cumsum() - self._bytes
        self._means = np.zeros((len(examples), 3), np.float32)
        self._pool = Workers(THREADS)  # for streamed photos; its threads start at their first use

    def __enter__(self) -> "Loader":
        if self.cache_bytes:
            self._fill_cache()
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def fill_input(self, y: View) -> list[Launch]:
        samples, photos = self._samples.buffer, self._cache or self._photos.buffer
        launches = [augment_launch(samples, photos, y, self._target)]
        if self._truths:
            launches += degrade_launches(samples, self._truths.buffer, y, self._target)
        return launches

    def mini_batch(self, key: Sequence[int], pictures: int, size: Size) -> MiniBatch:
        """`key` seeds its random numbers. This runs on any thread; `send_input` on the queue's."""
        generator, augmentation = np.random.default_rng(key), self._augmentation
        photos, is_used = augmentation.choose(generator, pictures, len(self._examples))
        used = photos[is_used]
        factor = 1 if self._cache else self._factor_to_fit(used)
        boxes = [self._examples[i].boxes for i in used]
        sizes = -(-self._sizes[photos] // factor)
        samples, starts, truths = augmentation.arrange(generator, is_used, sizes, boxes, size)
        decode = partial(self._decode, further=factor)
        decoded = [] if self._cache else list(self._pool.map(decode, used))
        places: NDArray[Any] = samples["photos"]
        own_starts = np.cumsum([0, *(pixels.size for pixels in decoded[:-1])])
        places["start"][is_used] = self._starts[used] if self._cache else own_starts
        places["mean"][is_used] = self._means[used]

        def send_input() -> None:
            self._samples.post(samples.tobytes())
            if self._truths:
                self._truths.post(truths.tobytes())
            if decoded:
                self._photos.post(*decoded)

        return MiniBatch(starts, truths, send_input)

    def _fill_cache(self) -> None:
        self._cache, count = Buffer(self._target.queue, self.cache_bytes), len(self._examples)
        with Workers(THREADS) as pool:
            photos = tracked(pool.map(self._decode, range(count)), "Loading", count)
            for start, pixels in zip(self._starts.tolist(), photos, strict=True):
                self._cache.write(pixels, start)

    def _factor_to_fit(self, used: NDArray[Any]) -> int:
        """A mini-batch's photos travel in one buffer. On a small device they must shrink."""
        room, sizes, factor = min(self._target.queue.max_buffer, _ADDRESSABLE), self._sizes[used], 1
        while 3 * (-(-sizes // factor)).prod(axis=1).sum() > room and factor < sizes.max():
            factor += 1
        return factor

    def _decode(self, index: int, further: int = 1) -> Pixels:
        example = self._examples[index]
        pixels = read_image(example.image)
        if pixels.shape[1::-1] != example.size:
            raise CldarknetError(f"{example.image} has changed since training began.")
        if (factor := int(self._factors[index]) * further) > 1:
            pixels = np.asarray(Image.fromarray(pixels).reduce(factor))
        self._means[index] = pixels[::4, ::4].mean(axis=(0, 1))
        return np.ascontiguousarray(pixels)
