"""Failures that the user can act on. The command line prints them without a traceback."""

import errno

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class CxrError(Exception):
    """A failure whose message names the cause and the way out."""


class UsageError(CxrError):
    """An option or setting is wrong."""


class UnreadableImage(CxrError):
    """A file holds no usable picture. The message is the reason alone, without the file's name."""


class NoPicture(UnreadableImage):
    """A sound file that is not meant to hold a picture, such as a DICOM report."""


class Damaged(CxrError):
    """A stored file no longer has the content that was written."""
