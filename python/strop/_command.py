"""The `strop` command, which is a program inside the package."""

import os
import sys
from pathlib import Path

from . import _core

PROGRAM = Path(_core.__file__).parent / "bin" / "strop"


def main() -> None:
    os.execv(PROGRAM, ["strop", *sys.argv[1:]])
