"""What another process uses."""

import os
import time
from pathlib import Path


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def processor_seconds(pid: int) -> float:
    return time.clock_gettime(~pid << 3 | 2)  # The clock that clock_getcpuclockid() names.
