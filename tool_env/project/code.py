"""Import a project's env.py, tools.py and rewards.py, and find their tools and rewards."""

import contextlib
import importlib
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from tool_env.decorated import Decorated
from tool_env.errors import InputError, describe
from tool_env.rewards import BUILTIN

_MODULES = ("env", "tools", "rewards")


def definitions(folder: Path) -> list[Decorated]:
    """Every tool and reward at the top level of the project's modules, each once."""
    with _importable(folder.resolve()):
        files = [folder.resolve() / f"{name}.py" for name in _MODULES]
        modules = [_import(file) for file in files if file.is_file()]
    found = [item for module in modules for item in vars(module).values()]
    # A built-in reward that a module imports, perhaps to call it, is not one of the project's.
    return list(
        dict.fromkeys(
            item for item in found if isinstance(item, Decorated) and item not in BUILTIN.values()
        )
    )


@contextlib.contextmanager
def _importable(folder: Path) -> Iterator[None]:
    """Let the project's modules import each other, without meeting another project's."""
    hidden = {name: sys.modules.pop(name) for name in _MODULES if name in sys.modules}
    before, wrote_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    # Bytecode is dated to the second, so it could hide an edit made just after a load.
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.dont_write_bytecode = wrote_bytecode
        own = [name for name in sys.modules.keys() - before if _is_own(name, folder)]
        for name in own:
            del sys.modules[name]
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
