"""Compile, on all cores, each module in site-packages that has no byte code."""

import importlib.util
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

paths = map(str, Path(sysconfig.get_path("purelib")).rglob("*.py"))
missing = [path for path in paths if not os.path.exists(importlib.util.cache_from_source(path))]
count = min(len(os.sched_getaffinity(0)), len(missing))
commands = [[sys.executable, "-m", "compileall", "-qq", *missing[index::count]] for index in range(count)]
for process in list(map(subprocess.Popen, commands)):
    process.wait()
