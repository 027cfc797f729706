"""A plugin as a scenario names it: its class and checked parameters."""

import copy
import inspect
import os
import re
import sys
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from sim.errors import ContinuumError, suggest
from sim.guard import describe
from sim.model.plugin import Model, Plugin
from sim.plugins.fingerprint import Fingerprint, fingerprint
from sim.plugins.loading import KINDS, find_class
from sim.plugins.own_code import file_of, send_by_value, sources
from sim.plugins.saving import load_model
from sim.scheduling.part import Part, check_hooks
from sim.storage import file_digest


class SpecError(ContinuumError):
    def __init__(self, message: str, *keys: str) -> None:
        super().__init__(message)
        self.keys = keys


@dataclass(frozen=True)
class PluginSpec:
    kind: str
    name: str
    maker: type[Plugin] | Plugin
    """The class, or an object that each run copies."""
    parameters: dict[str, Any] = field(default_factory=dict)
    quantile: float | None = None
    calibrate: bool = True
    saved: str | None = None
    """The hash of the file that a fitted model came from. Such a model is not fitted again."""
    folder: Path | None = None
    """Where relative paths among its parameters start."""
    late: tuple[ModuleType, ...] = field(default=(), repr=False, compare=False)
    """On a worker, the user's modules that it imports inside its functions."""

    def __str__(self) -> str:
        return f"The {self.kind} '{self.name}'"

    def build(self) -> Any:
        sys.modules.update({module.__name__: module for module in self.late})
        if isinstance(self.maker, Plugin):
            return copy.deepcopy(self.maker)
        given = _located(self.parameters, self.folder, same_type=True).items()
        return self.maker(**{key: _built(value) for key, value in given})

    def describe(self, *, defaults: bool = False) -> dict[str, Any]:
        """As plain values, for stored results. With `defaults`, also the parameters that were left out."""
        given = self._defaults() | self.parameters if defaults else self.parameters
        shown = {key: _plain(value, defaults) for key, value in given.items()}
        extras = {"quantile": self.quantile, "calibrate": self.calibrate and None, "model": self.saved}
        return {
            "name": self.name,
            **shown,
            **{key: value for key, value in extras.items() if value is not None},
        }

    def _defaults(self) -> dict[str, Any]:
        """An object that is already set up has its parameters as attributes."""
        if isinstance(self.maker, Plugin):
            names = inspect.signature(type(self.maker)).parameters
            found = {key: value for key, value in vars(self.maker).items() if key in names}
        else:
            arguments = inspect.signature(self.maker).parameters.items()
            found = {key: it.default for key, it in arguments if it.default is not it.empty}
        return found | ({"calibrate": True} if self.kind == "predictor" else {})

    @property
    def fingerprint(self) -> Fingerprint:
        """Changes with the plugin's source or parameters, but not with how its predictions are calibrated."""
        return fingerprint(self._content())

    def _content(self) -> list[object]:
        made = isinstance(self.maker, Plugin)
        values = {} if self.saved else vars(self.maker) if made else self.parameters
        described = [
            (key, _described(value))
            for key, value in sorted(_located(values, self.folder, same_type=False).items())
        ]
        return [type(self.maker) if made else self.maker, self.saved, described]

    def __getstate__(self) -> dict[str, Any]:
        """A worker may lack the user's modules, and knows nothing of what was set in them at run time."""
        modules = [sys.modules[name] for name in self.fingerprint.own_modules if name in sys.modules]
        for module in modules:
            send_by_value(module)
        late = {name for it in modules if (file := file_of(it)) for name in sources(it.__name__, file).late}
        return vars(self) | {"late": self.late or tuple(it for it in modules if it.__name__ in late)}


def _built(value: Any) -> Any:
    if isinstance(value, PluginSpec):
        return value.build()
    return list(map(_built, value)) if type(value) is list else copy.deepcopy(value)


def _described(value: Any) -> object:
    if isinstance(value, PluginSpec):
        return value._content()
    return list(map(_described, value)) if type(value) is list else (value, _module_named(value))


def _located(value: Any, folder: Path | None, same_type: bool) -> Any:
    """Each path, and each text that names a file, as seen from `folder`. Such a text stays text with `same_type`."""
    if type(value) is dict:
        return {key: _located(item, folder, same_type) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_located(item, folder, same_type) for item in value)
    if isinstance(value, Path) or (isinstance(value, str) and re.search(r"\w[./]\w|/", value)):
        path = (folder or Path()) / os.path.expanduser(value)  # noqa: PTH111, as Path's raises for an unknown ~user
        if isinstance(value, Path) or os.path.exists(path):  # noqa: PTH110, as Path's raises for a long text
            return (str(path) if folder else value) if same_type and isinstance(value, str) else path
    return value


def _module_named(value: object) -> object:
    """A parameter such as `models.Ridge` names code, which setting the plugin up has imported."""
    path = re.fullmatch(r"([\w.]+)[.:]\w+", value) if isinstance(value, str) else None
    return sys.modules.get(path[1]) if path else None


def _plain(value: Any, defaults: bool) -> Any:
    if isinstance(value, PluginSpec):
        return value.describe(defaults=defaults)
    if isinstance(value, Mapping):
        return {str(key): _plain(item, defaults) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, defaults) for item in value]
    if isinstance(value, str | int | float | None):
        return value
    if not defaults:
        return repr(value)
    # A report shows these: it hides a path's folders, and an address in memory would differ between equal runs.
    return str(value) if isinstance(value, Path) else re.sub(r" at 0x\w+", "", repr(value))


def parse_spec(kind: str, given: object, folder: Path | None = None) -> PluginSpec:
    """From a name, a class, an object, or a mapping with one of these as `name`."""
    if isinstance(given, PluginSpec):
        return given
    parameters = dict(given) if isinstance(given, Mapping) else {"name": given}
    spec = _named(kind, parameters, folder)
    accepted = _accepted(spec.maker)
    if kind == "predictor":
        spec = _calibration(spec, parameters, keep_quantile="quantile" in accepted)
    for key, value in parameters.items():
        if not isinstance(spec.maker, type):
            raise SpecError(
                f"an object is already set up. To set '{key}', give its class as the `name`.", key
            )
        if key not in accepted and "**" not in accepted:
            raise SpecError(f"'{spec.name}' has no parameter '{key}'. {suggest(key, accepted)}", key)
        spec.parameters[key] = _parameter(key, value, accepted.get(key, Any), folder)
    try:
        if isinstance(plugin := spec.build(), Part):
            check_hooks(plugin)
    except Exception as error:
        raise SpecError(f"'{spec.name}' cannot be set up: {describe(error)}") from error
    return spec


def _named(kind: str, parameters: dict[str, Any], folder: Path | None) -> PluginSpec:
    name = parameters.pop("name", None)
    try:
        if name is None and kind != "scheduler" and "model" in parameters:
            file = (folder or Path.cwd()) / str(parameters.pop("model"))
            name, saved = load_model(file), file_digest(file)
        else:
            saved = None
        maker = find_class(kind, name, folder) if isinstance(name, str) else name
    except ContinuumError as error:
        raise SpecError(str(error)) from error
    cls = maker if isinstance(maker, type) else type(maker)
    if not issubclass(cls, KINDS[kind]):
        raise SpecError(
            f"give a {kind}'s name, alone or as {{name: ..., <parameter>: ...}}, not {maker!r:.60}."
        )
    if isinstance(maker, Model) and maker.loaded:
        saved = saved or fingerprint(maker).digest
    return PluginSpec(
        kind, name if isinstance(name, str) else cls.__name__, maker, saved=saved, folder=folder
    )


def _calibration(spec: PluginSpec, parameters: dict[str, Any], keep_quantile: bool) -> PluginSpec:
    quantile = parameters.get("quantile") if keep_quantile else parameters.pop("quantile", None)
    if quantile is not None and not (isinstance(quantile, float) and 0 < quantile < 1):
        raise SpecError(f"a quantile lies between 0 and 1, such as 0.95, but is {quantile!r}.", "quantile")
    return replace(
        spec, quantile=quantile, calibrate=_parameter("calibrate", parameters.pop("calibrate", True), bool)
    )


def checked_arguments(
    function: Callable[..., Any], given: dict[str, Any], others: Iterable[str]
) -> dict[str, Any]:
    """A reader's own keys, as its annotations want them. `others` are the keys that every workload takes."""
    accepted = dict(list(_accepted(function).items())[1:])  # the first is the path
    for key in given:
        if key not in accepted and "**" not in accepted:
            raise SpecError(f"there is no key '{key}'. {suggest(key, [*accepted, *others])}", key)
    for key, argument in list(inspect.signature(function).parameters.items())[1:]:
        if key in accepted and argument.default is argument.empty and key not in (*given, *others):
            raise SpecError("this key is needed.", key)
    return {key: _parameter(key, value, accepted.get(key, Any)) for key, value in given.items()}


def _accepted(maker: Callable[..., Any] | Plugin) -> dict[str, Any]:
    """The arguments of a class or function, and their types."""
    if isinstance(maker, Plugin):
        return {}
    try:
        function = maker.__init__ if isinstance(maker, type) else maker  # type: ignore[misc]
        hints = typing.get_type_hints(function, include_extras=True)
    except NameError:  # annotations that exist only for a type checker
        hints = {}
    arguments = inspect.signature(maker).parameters.items()
    return {"**" if it.kind is it.VAR_KEYWORD else name: hints.get(name, Any) for name, it in arguments}


def _parameter(key: str, value: Any, hint: Any, folder: Path | None = None) -> Any:
    for kind, base in KINDS.items():
        wanted = next(
            (t for t in (hint, *typing.get_args(hint)) if isinstance(t, type) and issubclass(t, base)), None
        )
        if wanted and typing.get_origin(hint) is Sequence:
            items = value if isinstance(value, list | tuple) else [value]
            return [_parameter(key, item, wanted, folder) for item in items]
        if wanted and value is not None:
            try:
                inner = parse_spec(kind, value, folder)
            except SpecError as error:
                raise SpecError(str(error), key, *error.keys) from error
            if inner.saved or (inner.quantile and "quantile" not in inner.parameters):
                raise SpecError(
                    "'model' and 'quantile' belong to the outer plugin, not to the one it wraps.", key
                )
            made = inner.maker if isinstance(inner.maker, type) else type(inner.maker)
            if not issubclass(made, wanted):
                raise SpecError(f"'{inner.name}' is no sim.{wanted.__name__}, so it has no parts.", key)
            return inner
    try:
        config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
        return TypeAdapter(hint, config=config).validate_python(value, context={"folder": folder})
    except ValidationError as error:
        message = error.errors()[0]["msg"].replace("Input should", "should")
        raise SpecError(f"{message}, but is {value!r:.60}.", key) from error
    except PydanticUserError:  # a type that pydantic cannot check
        return value
