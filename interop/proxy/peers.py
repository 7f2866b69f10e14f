"""Runs command-line clients."""

import subprocess
from pathlib import Path


def output(*command: str | Path) -> bytes:
    """What a program prints, if it succeeds."""
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=120).stdout


def curl(*arguments: str | Path) -> bytes:
    """What curl prints, if it succeeds."""
    return output("curl", "--disable", "--no-progress-meter", *arguments)
