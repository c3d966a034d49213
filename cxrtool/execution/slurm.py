"""Following jobs on a Slurm cluster, over a workspace on a shared disk.

The workspace says what is finished and `squeue` what is under way, so no accounting service is needed.
"""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from cxrtool.errors import CxrError
from cxrtool.execution import slurm_queue
from cxrtool.execution.options import Hardware
from cxrtool.messages import count, note
from cxrtool.runs.job import Job
from cxrtool.store.locks import warn_unless_shared

_MOST_SUBMISSIONS = 4
_LARGEST_ARRAY = 1000  # Slurm's default limit.
_LONGEST_PAUSE = 20


def run(jobs: Sequence[Job], hardware: Hardware, tick: Callable[[], object]) -> Iterator[tuple[Job, CxrError | None]]:
    """Each job as it ends. Those that Slurm drops are submitted again, and resume."""
    # Or importing submitit would set up logging anew, which closes the handlers of the user's own program.
    os.environ.setdefault("SUBMITIT_LOG_LEVEL", "NOCONFIG")
    from cxrtool.execution.slurm_submission import submit

    workspace = jobs[0].dataset.workspace
    warn_unless_shared(workspace.root)
    submissions: Counter[Job] = Counter()
    waiting, pause, first_look = list(jobs), 0.5, True
    while waiting:
        ended: dict[Job, CxrError | None] = {}
        with workspace.lock("slurm"):
            ids = {job: slurm_queue.submitted_as(job) for job in waiting}
            # Asked before the rest: a job that has left the queue has written all that it will.
            queued = slurm_queue.queued() if any(ids.values()) else set()
            idle = []
            for job in waiting:
                if job.entry.exists():
                    ended[job] = None
                elif ids[job] in queued:
                    continue
                elif not first_look and (failure := slurm_queue.failure_of(job)):
                    ended[job] = CxrError(failure)
                elif submissions[job] >= _MOST_SUBMISSIONS:
                    ended[job] = CxrError(
                        f"Slurm ended job {ids[job]} unfinished, {_MOST_SUBMISSIONS} times. See its log in "
                        f"{slurm_queue.folder(workspace)}, and try more --time or --mem."
                    )
                else:
                    idle.append(job)
            for start in range(0, len(idle), _LARGEST_ARRAY):
                submit(idle[start : start + _LARGEST_ARRAY], hardware)
            submissions.update(idle)
        if first_look and (earlier := len(waiting) - len(idle) - len(ended)):
            note(f"{count(earlier, 'fold')} already in Slurm's queue.")
        yield from ended.items()
        waiting, first_look = [job for job in waiting if job not in ended], False
        if hardware.cluster.no_wait:
            return
        tick()
        time.sleep(pause if waiting else 0)
        pause = min(1.05 * pause, _LONGEST_PAUSE)
