"""Ray looks for an outside address, so its checks run in a network that has only loopback."""

import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

from huggingface_hub import snapshot_download

from fakes import SMOL

BRING_UP_LOOPBACK = """
import fcntl, os, socket, struct, sys
with socket.socket() as handle:
    fcntl.ioctl(handle, 0x8914, struct.pack("16sH14x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
"""


def test_on_real_clusters(smol, install):
    snapshot_download(SMOL, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    env = {
        "WHEEL_WITH_RAY": str(install("[ray]")),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
        "HF_HUB_OFFLINE": "1",
    }
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    files = sorted(Path(__file__).parent.glob("ray_*checks.py"))
    checks = [*files, "-qs", "--tb=short", "-m", "integration"]
    words = [*unshare, sys.executable, "-c", BRING_UP_LOOPBACK, "-m", "pytest", *checks]
    with tempfile.TemporaryDirectory() as short:  # it holds sockets, whose paths have a limit
        done = subprocess.run(words, env=os.environ | env | {"RAY_TMPDIR": short}, check=False)
    assert done.returncode == 0
