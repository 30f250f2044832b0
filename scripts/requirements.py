"""Prints what a checkout needs to build in place, with some extras (comma-separated)."""

import os
import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

CONFIG = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())


def of_extra(extra: str) -> Iterator[str]:
    for requirement in CONFIG["project"]["optional-dependencies"][extra]:
        if nested := re.fullmatch(r"tf-fastops\[(\w+)\]", requirement):
            yield from of_extra(nested[1])
        else:
            yield requirement


def main() -> None:
    build = CONFIG["tool"]["scikit-build"]
    own_compiler = build["overrides"][0]["if"]["any"]["env"]
    requirements = list(CONFIG["project"]["dependencies"])
    if not any(re.search(test, os.environ.get(name, "")) for name, test in own_compiler.items()):
        requirements += build["build"]["requires"]
    for extra in sys.argv[1].split(","):
        requirements += of_extra(extra)
    print(*requirements, sep="\n")


if __name__ == "__main__":
    main()
