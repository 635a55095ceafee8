"""Devices that answer some questions differently, or not at all."""

import copy

import pyopencl as cl


def device_with(device, **limits):
    """A copy that reports these, and shares the programs that are built already."""
    assert vars(device).keys() >= limits.keys()
    changed = copy.copy(device)
    vars(changed).update(limits)
    return changed


class Card:
    def __init__(self, handle, refused=(), **answers):
        self.handle, self.refused = handle, refused
        vars(self).update(answers)

    def __getattr__(self, question):
        if question in self.refused:
            raise cl.LogicError("INVALID_VALUE")
        return getattr(self.handle, question)
