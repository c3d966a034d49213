from pathlib import Path

from cxrtool.analysis.findings import Findings
from cxrtool.analysis.pages import make_page
from cxrtool.api.command import command
from cxrtool.api.options import Audit
from cxrtool.api.outcome import Done
from cxrtool.errors import UsageError
from cxrtool.store.dataset import Dataset
from cxrtool.store.names import file_name
from cxrtool.store.workspace import Workspace


@command
def audit(options: Audit) -> Done:
    """
    Returns
    -------
    Done
        It has `findings`, `duplicates`, `overlap`, `confounds`, `shortcuts` and `page`.

    Examples
    --------
    >>> cxrtool.audit(dataset="a", against="b").shortcuts["border"]
    """
    with Workspace.open(options.workspace).for_reading() as workspace:
        against = Dataset.named(workspace, options.against) if options.against else None
        dataset = Dataset.named(workspace, options.dataset, besides=options.against)
        if dataset.name == options.against:
            raise UsageError(
                f"--against {dataset.name}: name another dataset. Without it, audit looks within this one."
            )
        out = options.out or workspace.output(f"audit/{file_name(dataset.name)}")

        def write(folder: Path) -> Findings:
            from cxrtool.analysis.auditing import write_audit

            return write_audit(dataset, against, folder)

        inputs = [each.reference for each in (dataset, against) if each]
        found, page = make_page(workspace, "audit", inputs, write, Findings, out), out / "index.html"
    return Done.of([*found.findings, f"Pictures and details: {page}"], found, page=page)
