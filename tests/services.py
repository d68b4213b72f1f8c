"""Run a real server for as long as a test needs it."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import requests

ROOT = Path(__file__).parents[1]
SERVICES = Path(os.environ.get("TOOL_ENV_SERVICES", Path.home() / ".cache" / "tool-env-ci"))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def running(command, url, log, **options):
    """Yields the process once `url` answers, and kills it with its children afterwards."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=output, start_new_session=True, **options
        )
    try:
        deadline = time.monotonic() + 400
        while not _answers(url):
            assert process.poll() is None, log.read_text()[-4000:]
            assert time.monotonic() < deadline, log.read_text()[-4000:]
            time.sleep(0.3)
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextlib.contextmanager
def vllm_server(model, port, log, *options):
    url = f"http://127.0.0.1:{port}"
    with running(
        [ROOT / ".ci/serve-vllm", model, str(port), *options], f"{url}/health", log
    ) as process:
        yield url, process


def _answers(url):
    try:
        return requests.get(url, timeout=5).status_code < 500
    except requests.RequestException:
        return False
