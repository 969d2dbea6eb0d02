"""The package's exception."""


class Error(RuntimeError):
    """A program, an option or an input is wrong, or a device failed. It says where and why."""
