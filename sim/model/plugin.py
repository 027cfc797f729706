"""What all plugins share."""

import inspect
from collections.abc import Callable
from difflib import get_close_matches
from types import CodeType
from typing import Any

from sim.errors import ContinuumError

State = dict[str, Any]
"""A fitted model as plain data: JSON values and NumPy arrays, in nested dicts and lists."""


class Plugin:
    """Constructor arguments are the parameters. Keep each in an attribute of the same name."""

    oracle: bool = False
    """True for a plugin that is shown the future. Every table marks it."""


def overrides(plugin: Plugin, method: Callable[..., Any]) -> bool:
    """Whether a plugin has its own version of a base class's `method`, in its class or set on the object."""
    return getattr(getattr(plugin, method.__name__), "__func__", None) is not method


class Model(Plugin):
    """A plugin that learns. With `state` and `restore` it can be saved."""

    loaded: bool = False
    """Set by `load_model`. The simulator does not fit such a model again."""

    def state(self) -> State | None:
        """All that has been learnt, or None if this model cannot be saved."""
        return None

    def restore(self, state: State) -> None:
        """Take up a `state()`, in place of fitting."""
        raise NotImplementedError


def check_spelling(plugin: Plugin) -> None:
    """Refuse a method or a switch that nothing uses, if its name is nearly that of one which it could override."""
    lineage = type(plugin).__mro__
    ours = {name for cls in lineage if cls.__module__.startswith("sim.") for name in vars(cls)}
    theirs = (cls for cls in lineage if not cls.__module__.startswith("sim."))
    members = {name: it for cls in theirs for name, it in vars(cls).items()}
    own = {name for name, it in members.items() if inspect.isfunction(it) or type(it) is bool}
    used = {name for it in members.values() if inspect.isfunction(it) for name in _names_in(it.__code__)}
    for name in sorted(name for name in own - ours - used if not name.startswith("_")):
        hooks = [hook for hook in ours - members.keys() if not hook.startswith("_")]
        if meant := get_close_matches(name, hooks, 1, 0.5 if name.startswith("on_") else 0.8):
            what = "calls its method" if callable(members[name]) else "reads its setting"
            raise ContinuumError(f"nothing {what} '{name}'. Did you mean '{meant[0]}'?")


def _names_in(code: CodeType) -> set[str]:
    """The globals and attributes that some code names, in its inner functions too."""
    return {*code.co_names}.union(*(_names_in(it) for it in code.co_consts if isinstance(it, CodeType)))
