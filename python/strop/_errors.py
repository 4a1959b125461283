"""The exceptions that Python has no built-in for."""


class Error(RuntimeError):
    """A kernel did not compile, or a device failed."""

    __module__ = "strop"


class UnsupportedError(ValueError):
    """The call is valid, but no eligible kernel or device serves it."""

    __module__ = "strop"
