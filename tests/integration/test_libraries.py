"""verl and SkyRL pin other versions than ours, so their checks run in environments of their own."""

import subprocess
from pathlib import Path

import pytest

from services import SERVICES


@pytest.mark.parametrize("library", ["verl", "skyrl"])
def test_checks_pass_against_the_installed_library(library):
    checks = Path(__file__).with_name(f"{library}_checks.py")
    command = [SERVICES / library / "bin/pytest", checks, "--noconftest", "-p", "no:cacheprovider"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr[-2000:]
