"""Devices, programs, buffers and replay. No other package imports pyopencl."""

from cldarknet.runtime.drivers import prepare_environment

prepare_environment()  # pyopencl and its driver loader read these variables once, as they load
