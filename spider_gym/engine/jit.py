"""Numba's options, set once for every kernel."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import cgutils, event, types
from numba.core.dispatcher import Dispatcher
from numba.core.types import containers, misc
from numba.extending import intrinsic

from spider_gym.engine.cache import KernelCache

F = TypeVar("F", bound=Callable[..., Any])

_ENGINE = Path(__file__).parent
_kernels: dict[object, frozenset[Path]] = {}  # with the folders of all the code that each may call


class JitDisabled(RuntimeError):
    pass


def kernel(function: F) -> F:
    """Compile a function that allocates nothing. Its indexes are unchecked, so callers validate."""
    return _compile(function)


def atomic(function: F) -> F:
    """Compile a brief kernel that keeps the GIL, so that no other thread's call can interrupt it."""
    return _compile(function, nogil=False)


def inlined(function: F) -> F:
    """Compile a kernel that only other kernels call, small or hot enough to be inlined into them."""
    return _compile(function, forceinline=True, no_cpython_wrapper=True)


def inner(function: F) -> F:
    """Compile a kernel that only other kernels call. With no wrapper for Python, it compiles faster."""
    return _compile(function, no_cpython_wrapper=True)


def detached(function: F) -> F:
    """Compile a kernel that others call by its `address_of`, so only once, and only if it is used."""
    return _compile(function, no_cpython_wrapper=True, no_cfunc_wrapper=False)


def by_output(**kernels: Any) -> Callable[..., None]:
    """Return a function for kernels that calls, and compiles, only the one for its last argument's dtype."""

    def typer(typing_context: Any, *kinds: Any) -> Any:
        chosen = types.Dispatcher(kernels[kinds[-1].dtype.name])
        called: Any = chosen.get_call_type(typing_context, kinds, {})

        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            return context.get_function(chosen, called)(builder, cgutils.unpack_tuple(builder, packed[0]))

        return called.return_type(containers.StarArgTuple.from_types(kinds)), generate

    return cast(Callable[..., None], intrinsic(typer))


def address_of(function: Any, *structs: Any) -> int:
    """Return a `detached` kernel's address, as a C function from structs of these dtypes to a double."""
    arguments = tuple(map(numba.from_dtype, structs))
    function.compile(numba.float64(*arguments))
    compiled = function.overloads[arguments]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name))


def _compile(function: F, **options: bool) -> F:
    if numba.config.DISABLE_JIT:
        return cast(F, _refuse)
    # Numba checks only a kernel's own file, so a cached caller would keep an edited callee's old code.
    # Cache files are named after the function: a digest in that name invalidates them.
    callees = [each for each in function.__globals__.values() if isinstance(each, Dispatcher)]
    folders = frozenset({Path(inspect.getfile(function)).parent, _ENGINE}).union(
        *(_kernels.get(callee) or {Path(inspect.getfile(callee.py_func)).parent} for callee in callees)
    )
    function.__qualname__ += "_" + _digest(folders)
    # Without the runtime (_nrt), slicing an array costs no atomic reference count.
    settings = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    compiled = numba.njit(**settings)(function)
    # Otherwise each constant that a caller passes would have the callee compiled once more.
    template = compiled.get_call_template
    compiled.get_call_template = lambda kinds, named: template(tuple(map(misc.unliteral, kinds)), named)
    with suppress(RuntimeError):  # no writable folder for the cache
        compiled._cache = KernelCache(function)
    _kernels[compiled] = folders
    return cast(F, compiled)


def _refuse(*arguments: Any) -> None:
    raise JitDisabled(
        "spider-gym cannot run with NUMBA_DISABLE_JIT set: its kernels use LLVM's vectors, which plain "
        "Python lacks. Unset that variable"
    )


@cache
def _digest(folders: frozenset[Path]) -> str:
    digest = hashlib.sha256(repr(numba.config.BOUNDSCHECK).encode())
    for source in sorted(source for folder in folders for source in folder.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:12]


class _CompileNotice(event.Listener):
    said = False

    def on_start(self, compiling: Any) -> None:
        if not self.said and compiling.data["dispatcher"] in _kernels:
            self.said = True
            print("spider-gym: compiling for this machine; later starts are quick", file=sys.stderr)

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
