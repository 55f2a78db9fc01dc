"""Exceptions that the command line reports as one message, without a traceback."""


class OrbitsynthError(Exception):
    """A failure whose message gives the location, the cause and the fix."""

    exit_status = 1


class InputError(OrbitsynthError):
    """An invalid setting, file or environment. A retry without a change would fail again."""

    exit_status = 2
