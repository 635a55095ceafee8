"""From runs of operations to chains: which steps wait for which, and the launch."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain, product

import numpy as np

from cldarknet.graph.operations import Operation
from cldarknet.kernels.chain.steps import MOST_STEPS, MOST_WAITS, Repertoire, Step
from cldarknet.kernels.target import Target
from cldarknet.runtime.queue import Buffer, Launch, gather

_COUNTER_BYTES = 128
_SCRATCH_PLACES = 4  # split sums take them in turn, so that neighbours can run side by side


def linked(
    operations: Sequence[Operation], singles: Sequence[list[Launch]], target: Target
) -> list[Launch]:
    """The operations' launches, with chains in place of those that can run in one."""
    if not operations:
        return []
    repertoire = Repertoire(operations, target, target.views[operations[0].output])
    steps = _with_scratch([repertoire.steps_of(op) for op in operations], target)
    constants = gather(target.constants, [b for own in steps for s in own for b in s.constants])
    device, launches = target.queue.device, []
    if not (constants and device.can_launch(repertoire.program, "run_chain", repertoire.group)):
        steps = [[] for _ in steps]
    for run in _runs(operations, steps, constants, target):
        if len(chained := [step for number in run for step in steps[number]]) > 1:
            launches.append(_launch(chained, repertoire, constants, target))
        else:
            launches += singles[run[0]]
    return launches


def waits_of(steps: Sequence[Step]) -> list[list[int]]:
    """For each step, the fewest earlier ones whose end means that it may begin."""
    waits: list[list[int]] = []
    ancestors: list[set[int]] = []
    for number, step in enumerate(steps):
        waits.append([])
        ancestors.append(set())
        for earlier in reversed(range(number)):
            if earlier not in ancestors[-1] and _conflict(steps[earlier], step):
                waits[-1].append(earlier)
                ancestors[-1] |= {earlier, *ancestors[earlier]}
        if len(waits[-1]) > MOST_WAITS:  # the ones before it then wait for each other
            for earlier in range(1, number):
                waits[earlier], ancestors[earlier] = [earlier - 1], set(range(earlier))
            waits[-1], ancestors[-1] = [number - 1], set(range(number))
    return waits


def _conflict(first: Step, second: Step) -> bool:
    pairs = product(first.writes, (*second.writes, *second.reads))
    return any(a.overlaps(b) for a, b in chain(pairs, product(first.reads, second.writes)))


def _with_scratch(steps: list[list[Step]], target: Target) -> list[list[Step]]:
    split = [own for own in steps if own and own[0].parts]
    room = max((own[0].writes[0].values for own in split), default=1)
    places = min(_SCRATCH_PLACES, len(split), target.most_floats // room)
    target.scratch.reserve(4 * room * places)
    for number, own in enumerate(split):
        parts = replace(own[0].writes[0], offset=number % places * room)
        own[:] = [replace(step, parts=parts) for step in own]
    return steps


def _runs(
    operations: Sequence[Operation],
    steps: list[list[Step]],
    constants: Buffer | None,
    target: Target,
) -> Iterator[list[int]]:
    """The operations' numbers. Like any launch, a chain ends before a watchdog would end it."""
    run: list[int] = []
    count = flops = 0
    for number, (op, own) in enumerate(zip(operations, steps, strict=True)):
        if any(buffer.whole is not constants for step in own for buffer in step.constants):
            own.clear()
        work = sum(target.views[op.output].batch * conv.flops for conv in op.convolutions)
        is_full = count + len(own) > MOST_STEPS or target.pieces(flops + work) > 1
        if run and (is_full or not (own and count)):
            yield run
            run, count, flops = [], 0, 0
        run.append(number)
        count, flops = count + len(own), flops + work
    yield run


def _launch(
    steps: Sequence[Step], repertoire: Repertoire, constants: Buffer | None, target: Target
) -> Launch:
    assert target.profile.chain
    *firsts, shares = accumulate((step.shares for step in steps), initial=0)
    table = target.table(
        step.record(first, [(earlier, steps[earlier].shares) for earlier in waits])
        for step, first, waits in zip(steps, firsts, waits_of(steps), strict=True)
    )
    queue, group = target.queue, repertoire.group
    done = queue.constant(np.zeros(len(steps) * _COUNTER_BYTES, np.uint8))
    arguments = steps[0].y.buffer, constants, target.scratch, table, len(steps), shares
    counters = target.chain_state, done, target.profile.chain.patience
    items = min(repertoire.groups, shares) * group
    return Launch(repertoire.program, "run_chain", (items,), group, (*arguments, *counters))
