"""Start the real services, which .ci/install-services has installed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fakes import ROOT, SMOL
from services import SERVICES, free_port, running, vllm_server

# CirrusSearch has no package to install. A query such as `fatal KEY` has the wiki's own search end
# with one of CirrusSearch's statuses, so that what MediaWiki's API makes of it is real.
FAULTY_SEARCH = """
class FaultySearch extends SearchSqlite {
    public function searchText($term) {
        if (!preg_match('/^(warning|fatal) (.*)/', $term, $words)) return parent::searchText($term);
        $status = Status::newGood(parent::searchText('lighthouse'));
        $status->{$words[1]}($words[2]);
        return $status;
    }
}
$wgSearchType = 'FaultySearch';
"""


def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.integration)
            item.add_marker(pytest.mark.timeout(900))


@pytest.fixture(scope="session")
def vllm(tmp_path_factory):
    log, tools = (
        tmp_path_factory.mktemp("vllm") / "log",
        ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"],
    )
    with vllm_server(SMOL, free_port(), log, *tools) as (url, _):
        yield url


@pytest.fixture(scope="session")
def install(tmp_path_factory):
    """Puts a wheel, built from the sdist, in a new environment. Returns its programs' folder."""
    folder = tmp_path_factory.mktemp("wheel")
    unwanted = shutil.ignore_patterns(".*", "build", "runs", "*.egg-info")
    shutil.copytree(ROOT, source := folder / "source", symlinks=True, ignore=unwanted)
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, source], check=True)
    shutil.rmtree(source)
    (wheel,) = folder.glob("*.whl")

    def install(extras=""):
        new = tmp_path_factory.mktemp("environment")
        subprocess.run([sys.executable, "-m", "venv", new], check=True)
        pip = [new / "bin/pip", "install", "--quiet", "--no-compile"]
        subprocess.run([*pip, f"{wheel}{extras}"], check=True)
        return new / "bin"

    return install


@pytest.fixture(scope="session")
def mediawiki(tmp_path_factory):
    """The API address of a wiki with a few pages."""
    folder, root, port = tmp_path_factory.mktemp("wiki"), SERVICES / "mediawiki", free_port()
    code = root / "usr/share/mediawiki"
    php = [root / "usr/bin/php8.2", "-n", "-d", f"extension_dir={root}/usr/lib/php/20220829"]
    for extension in "ctype iconv fileinfo pdo pdo_sqlite intl mbstring xml dom xmlreader".split():
        php += ["-d", f"extension={extension}"]
    env = os.environ | {
        "MW_INSTALL_PATH": str(code),
        "MW_CONFIG_FILE": str(folder / "LocalSettings.php"),
        "LD_LIBRARY_PATH": ":".join(map(str, root.glob("usr/lib/*-linux-gnu"))),
    }
    pages = {
        "Port.txt": "#REDIRECT [[Harbour]]",
        "Salt & Pepper.txt": "'''Salt & Pepper''' is a [[lighthouse]] café. It opened in 1911.",
        "Harbour.txt": "The harbour has a lighthouse. "
        + "Boats come and go. " * 400
        + "It was dredged in 1923.\n{|\n! Year !! Depth\n|-\n| 1923 || 9 m\n|}",
    }
    for name, text in pages.items():
        (folder / name).write_text(text)
    url = f"http://127.0.0.1:{port}"
    install = [
        "--dbtype",
        "sqlite",
        "--dbpath",
        folder / "db",
        "--confpath",
        folder,
        "--server",
        url,
    ]
    install += ["--scriptpath", "", "--pass", "a-long-test-password", "Test", "Admin"]
    for script, arguments in (("install", install), ("importTextFiles", list(pages))):
        subprocess.run(
            [*php, code / f"maintenance/{script}.php", *arguments], env=env, cwd=folder, check=True
        )
    with (folder / "LocalSettings.php").open("a") as settings:
        settings.write(FAULTY_SEARCH)
    with running(
        [*php, "-S", f"127.0.0.1:{port}", "-t", code], f"{url}/api.php", folder / "log", env=env
    ):
        yield f"{url}/api.php"
