"""Editorial rules: what should not be left to a model. Any module here adds its own."""

import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from pathlib import Path

from ...errors import ConfigError
from ...files.text import read_settings
from .base import Rule

_TYPES: dict[str, type[Rule]] = {
    kind.model_fields["type"].default: kind
    for module in pkgutil.iter_modules(__path__)
    for kind in vars(import_module(f".{module.name}", __name__)).values()
    if isinstance(kind, type) and issubclass(kind, Rule) and "type" in kind.model_fields
}


def as_rules(given: object) -> tuple[Rule, ...]:
    """Rules, or mappings of their fields."""
    if isinstance(given, str | Mapping | Rule) or not isinstance(given, Iterable):
        raise ConfigError("give a list of rules")
    rules = []
    for number, item in enumerate(given, 1):
        kind = _TYPES.get(str(item.get("type"))) if isinstance(item, Mapping) else None
        if not (kind or isinstance(item, Rule)):
            raise ConfigError(f"rule {number} needs a type: one of {', '.join(_TYPES)}")
        try:
            rules.append(kind(**item) if kind else item)
        except ConfigError as error:
            raise ConfigError(f"rule {number}: {error}") from None
    return tuple(rules)


def load_rules(path: str | Path) -> Sequence[Rule]:
    """Read a list named `rules` from a TOML file, or that or a bare list from a JSON file."""
    content = read_settings(path)
    if isinstance(content, dict) and set(content) != {"rules"}:
        raise ConfigError(f"{path} must hold one list, named rules")
    try:
        return list(as_rules(content["rules"] if isinstance(content, dict) else content))
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
