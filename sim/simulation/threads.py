"""Keeping the numeric libraries to one thread, so that runs share the cores and round alike on any machine."""

import sys
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import cast

from threadpoolctl import ThreadpoolController


def one_thread() -> AbstractContextManager[object]:
    return cast(AbstractContextManager[object], _libraries(len(sys.modules)).limit(limits=1))


@lru_cache(maxsize=1)
def _libraries(modules: int) -> ThreadpoolController:
    """The search for loaded libraries takes up to a tenth of a small run, so only an import repeats it."""
    return ThreadpoolController()
