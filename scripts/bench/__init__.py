"""The benchmark. docs/performance.md describes its method."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))  # for the harness
