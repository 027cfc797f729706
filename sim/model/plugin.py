"""What all plugins share."""

from collections.abc import Callable
from typing import Any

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
