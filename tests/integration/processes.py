"""Runs Python in a new process."""

import os
import subprocess
import sys
import textwrap


def start_python(code, *arguments):
    """The process can import whatever this one can."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=300, check=False
    )


def run_python(code, *arguments):
    done = start_python(code, *arguments)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout
