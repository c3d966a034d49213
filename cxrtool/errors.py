"""Failures that the user can act on. The command line prints them without a traceback."""


class CxrError(Exception):
    """A failure whose message names the cause and the way out."""


class UsageError(CxrError):
    """An option or setting is wrong."""


class UnreadableImage(CxrError):
    """A file holds no usable picture. The message is the reason alone, without the file's name."""


class Damaged(CxrError):
    """A stored file no longer has the content that was written."""
