"""Running code in a process of its own, to cap its memory and to measure what it alone uses."""

import json
import os
import subprocess
import sys

from tests.support.builders import ROOT

MEMORY_CAP = 2 * 10**9


def printed_by(code, folder, capped=True):
    """What `code` prints as JSON on its last line. The cap is on address space."""
    cap = f"import resource; resource.setrlimit(resource.RLIMIT_AS, ({MEMORY_CAP},) * 2)\n"
    # Each of BLAS's idle threads would take address space and processor time.
    settings = {"PYTHONPATH": str(ROOT), "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", f"{cap * capped}import json\n{code}"],
        cwd=folder,
        env=os.environ | settings,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])
