"""The names by which cxrtool knows what it wrote, so that it neither reads them as data nor removes anything else."""

WORKSPACE_MARKER = "cxrtool-workspace.json"
WORKSPACE_FOLDERS = ("store", "scratch", "locks", "datasets", "runs", "evaluations")
OVERLAY_SUFFIX = ".gradcam.png"
