"""The error that users see."""


class StitchError(Exception):
    """A fault in the input or the settings. The message gives the value, the cause and the fix."""
