"""A function for each command, with its result. The command line and `cxrtool.NAME` both call these."""
