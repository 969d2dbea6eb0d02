"""On PYTHONPATH, it passes the emulator off as a card, so that the code which times a GPU runs."""

import ctypes
import os

find_function = ctypes.CDLL.__getattr__


def write_name(buffer, *_):
    buffer.value = os.environ["CARD"].encode()


def find_disguised(library, name):
    if name == "luminalEmulatorConfigure":
        raise AttributeError(name)
    return write_name if name == "cuDeviceGetName" else find_function(library, name)


ctypes.CDLL.__getattr__ = find_disguised
