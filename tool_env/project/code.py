"""Import a project's env.py, tools.py and rewards.py, and find their tools and rewards."""

import contextlib
import importlib
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from tool_env.errors import InputError, describe
from tool_env.rewards import BUILTIN, Reward
from tool_env.tools import Tool
from tool_env.tools.state import methods

_MODULES = ("env", "tools", "rewards")


@dataclass(frozen=True)
class Code:
    names: dict[str, Any]
    """What the modules define or import at the top level."""
    tools: list[Any]
    """Tools, and classes whose methods are tools."""
    rewards: list[Reward]
    files: list[Path]
    """Every file of the project's that was imported."""


def load_code(folder: Path) -> Code:
    folder = folder.resolve()
    with _importable(folder) as files:
        modules = [_import(file) for name in _MODULES if (file := folder / f"{name}.py").is_file()]
    items = [item for module in modules for item in vars(module).items()]
    found = list({id(value): value for _, value in items}.values())
    classes = [one for one in found if isinstance(one, type) and methods(one)]
    # A base class is there for its subclass, and a built-in reward for a reward that calls it.
    bases = {base for one in classes for base in one.__mro__[1:]}
    return Code(
        names=dict(items),
        tools=[one for one in found if isinstance(one, Tool)]
        + [one for one in classes if one not in bases],
        rewards=[one for one in found if isinstance(one, Reward) and one not in BUILTIN.values()],
        files=sorted(files),
    )


@contextlib.contextmanager
def _importable(folder: Path) -> Iterator[list[Path]]:
    """Let the project's modules import each other, without meeting another project's.

    The list that this yields is filled, at the end, with the files that were imported.
    """
    hidden = {name: sys.modules.pop(name) for name in _MODULES if name in sys.modules}
    before, wrote_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    # Bytecode is dated to the second, so it could hide an edit made just after a load.
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    files: list[Path] = []
    try:
        yield files
    finally:
        sys.dont_write_bytecode = wrote_bytecode
        own = [name for name in sys.modules.keys() - before if _is_own(name, folder)]
        for name in own:
            if file := getattr(sys.modules.pop(name), "__file__", None):
                files.append(Path(file))
        sys.modules.update(hidden)
        sys.path.remove(str(folder))
        # Last on the path, the folder still serves an import made inside a tool or a reward.
        if str(folder) not in sys.path:
            sys.path.append(str(folder))


def _is_own(name: str, folder: Path) -> bool:
    """Whether a module was found in the folder itself, and not in, say, a virtual environment."""
    top = name.partition(".")[0]
    module = sys.modules.get(top)
    places = [getattr(module, "__file__", None), *getattr(module, "__path__", ())]
    return str(folder / f"{top}.py") in places or str(folder / top) in places


def _import(file: Path) -> ModuleType:
    try:
        return importlib.import_module(file.stem)
    except (Exception, SystemExit) as error:
        if isinstance(error, InputError) and str(error).startswith(str(file.parent)):
            raise
        raise InputError(_explain(error, file)) from error


def _explain(error: BaseException, file: Path) -> str:
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno}: SyntaxError: {error.msg}"
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).parent == file.parent]
    where = f"{own[-1].filename}:{own[-1].lineno}" if own else file
    if isinstance(error, ModuleNotFoundError) and error.name == "rnow":
        return f"{where}: write `from tool_env import ...` in place of the import from rnow"
    return f"{where}: {error if isinstance(error, InputError) else describe(error)}"
