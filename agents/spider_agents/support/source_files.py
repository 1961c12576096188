"""The files behind a user's class or function, and those that its settings name. Nothing here runs them."""

import ast
import hashlib
import os
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from spider_agents.support.own_code import importing_from_here, names_code

_OURS = ("spider_gym", "spider_agents", "__main__")


@importing_from_here()
def own_modules(names: Iterable[str]) -> dict[str, Path]:
    """Return the files of the modules in these "module:name"s, and of the user's modules that they import.

    An installed package counts as the user's only if one of the names is in it.
    """
    waiting = [name.partition(":")[0] for name in names if names_code(name)]
    packages = {module.partition(".")[0] for module in waiting}
    files: dict[str, Path] = {}
    seen = {"", *_OURS}
    while waiting:
        if (module := waiting.pop()) in seen or (package := module.partition(".")[0]) in _OURS:
            continue
        seen.add(module)
        waiting.append(module.rpartition(".")[0])  # importing a module runs its package too
        if (file := source_file(module)) and (package in packages or not is_installed(file)):
            files[module] = file
            waiting += _imports(module, file)
    return dict(sorted(files.items()))


def source_file(module: str) -> Path | None:
    """Return a module's Python file, or None. Unlike `find_spec`, this imports no parent package."""
    package, *parts = module.split(".")
    try:
        spec = find_spec(package)
    except (ImportError, ValueError):
        return None
    places = [Path(folder, *parts) for folder in (spec and spec.submodule_search_locations) or ()]
    files = [file for place in places for file in (place / "__init__.py", Path(f"{place}.py"))]
    if not parts:
        files = [Path(spec.origin)] if spec and spec.origin else []
    return next((file.absolute() for file in files if file.suffix == ".py" and file.is_file()), None)


def is_installed(file: Path) -> bool:
    in_packages = {"site-packages", "dist-packages"} & set(file.parts)
    return bool(in_packages) or file.is_relative_to(sysconfig.get_path("stdlib"))


def _parsed(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # it cannot run, so no result comes from it
        return ast.Module([], [])


def _imports(module: str, file: Path) -> Iterator[str]:
    """Yield every name that may be a module which this one imports, in its functions too."""
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(_parsed(file)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in node.names)


def code_checksum(file: Path) -> str:
    """Return a checksum of a file's code that ignores comments, docstrings, layout and `uses`."""
    tree = _parsed(file)
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [statement for statement in body if not _changes_nothing(statement, node)]
    return hashlib.sha256(ast.unparse(tree).encode(errors="backslashreplace")).hexdigest()


def _changes_nothing(statement: ast.stmt, parent: ast.AST) -> bool:
    match statement, parent:
        case (ast.Pass() | ast.Expr(ast.Constant()), _):
            return True
        case (ast.Assign([ast.Name("uses")]) | ast.AnnAssign(ast.Name("uses")), ast.ClassDef()):
            return True
        case (ast.Assign([ast.Attribute(attr="uses")]), ast.Module()):
            return True
    return False


def named_files(value: Any, inside: str) -> Iterator[str]:
    """Yield the files that these settings name, at any depth. For a folder, yield its file `inside`."""
    if isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from named_files(each, inside)
    elif isinstance(value, str):
        yield from filter(os.path.isfile, (value, f"{value}/{inside}"))  # Path's raises for a long string
