"""Failures that the user can act on. The command line prints them without a traceback."""

import errno

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class CxrError(Exception):
    """The error for a failure that you can put right. Its message says what went wrong, and what to do."""


class UsageError(CxrError):
    """An option or setting is wrong."""


class UnreadableImage(CxrError):
    """A file holds no usable picture. The message is the reason alone, without the file's name."""


class NoPicture(UnreadableImage):
    """A sound file that is not meant to hold a picture, such as a DICOM report."""


class Damaged(CxrError):
    """A stored file no longer has the content that was written."""


class Unconvertible(CxrError):
    """A step cannot be written as an ONNX graph. The message is the step's name alone."""


class PartlyFailed(CxrError):
    """Some of a command's work failed. `outcome` holds the rest."""

    def __init__(self, message: str, outcome: object = None) -> None:
        super().__init__(message)
        self.outcome = outcome


def explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.errno in DISK_FULL:
        return f"The disk is full ({error.strerror}). Free some space, then run the same command, which resumes."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory. Try a smaller --size."
    return str(error) if isinstance(error, CxrError | OSError) else f"{type(error).__name__}: {error}"
