"""Numba's cache, made safe: a damaged or unwritable file only costs the time to compile again."""

import hashlib
import pickle
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.serialize import dumps


class KernelCache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        key = self._index_key(signature, context.codegen())
        try:
            if (entry := self._cache_file.load(key)) is None:
                return None
            checksum, content = entry
            # Damaged machine code would crash, and an index can lead to the code of another signature.
            if checksum == hashlib.sha256(content).digest():
                stored_key, compiled = pickle.loads(content)
                if stored_key == key:
                    return self._impl.rebuild(context, compiled)
        except Exception:  # unpickling raises almost anything
            with suppress(OSError):
                self.flush()  # or a damaged index would stop the next save too
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._impl.check_cachable(compiled):
            key = self._index_key(signature, compiled.codegen)
            content = dumps((key, self._impl.reduce(compiled)))
            with suppress(Exception):
                self._impl.locator.ensure_cache_path()
                self._cache_file.save(key, (hashlib.sha256(content).digest(), content))
