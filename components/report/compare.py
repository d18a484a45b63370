"""Two versions of a stack's settings, compared without the engine."""

import json
from collections.abc import Iterator
from contextlib import suppress
from difflib import unified_diff
from functools import reduce
from itertools import zip_longest
from operator import getitem
from typing import Any

from kubeup import topologies
from kubeup.config.explain import dotted
from kubeup.config.fields import ENCRYPTED
from kubeup.config.load import Settings
from kubeup.config.stackfile import RawConfig
from kubeup.report.model import Hazard, RenderedChange, SettingChange
from kubeup.step import identity
from kubeup.topologies import Effect

Place = tuple[str | int, ...]


def refusals(old: Settings, new: Settings) -> list[tuple[str, str]]:
    """What the guards would say."""
    if old.topology != new.topology:
        return list(identity.refusals({"topology": old.topology}, {"topology": new.topology}))
    rules = topologies.part(new.topology, "rules")
    # Through JSON, as the guard gets them.
    before, after = (json.loads(json.dumps(rules.facts(side.config))) for side in (old, new))
    return list(rules.refusals(before, after))


def effects(old: Settings | None, new: Settings) -> list[Effect]:
    return list(topologies.part(new.topology, "effects").effects(old and old.config, new.config))


def hazards(found: list[Effect]) -> Iterator[Hazard]:
    for effect in found:
        if effect.loses_data:
            yield Hazard("data-loss", effect.subject, effect.text)
        if effect.opens_to_world:
            yield Hazard("exposure", effect.subject, effect.text)


def _differences(path: Place, old: Any, new: Any) -> Iterator[tuple[Place, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences((*path, key), old.get(key), new.get(key))
    elif isinstance(old, list) and isinstance(new, list) and all(isinstance(i, dict) for i in old + new):
        for index, (was, now) in enumerate(zip_longest(old, new)):
            yield from _differences((*path, index), was, now)
    elif old != new:
        yield path, old, new


def _briefly(value: Any, given: Any, path: Place) -> Any:
    """A whole map that comes or goes, such as a pool, without its defaults."""
    with suppress(LookupError):
        return reduce(getitem, path, given) if isinstance(value, dict) else value
    return value


def settings(old: Settings | None, new: Settings) -> list[SettingChange]:
    if old is None:
        return [SettingChange(key, None, value) for key, value in new.given().items()]
    before, after = old.given(), new.given()
    sides = (old.understood(), new.understood()) if old.topology == new.topology else (before, after)
    return [
        SettingChange(dotted(path), _briefly(was, before, path), _briefly(now, after, path))
        for path, was, now in _differences((), *sides)
    ]


def _set_again(key: str) -> SettingChange:
    return SettingChange(key.removeprefix("kubeup:"), "(secret)", "(secret, set again)")


def hidden_settings(old: RawConfig, new: RawConfig, known: Settings) -> list[SettingChange]:
    """Changes whose values are not shown: secrets, and other providers' keys, which may be secret too."""
    understood = known.understood()
    changes = [
        _set_again(path)
        for path, ciphertext in new.ciphertexts.items()
        if old.ciphertexts.get(path, ciphertext) != ciphertext
    ]
    for key in old.values | new.values:
        was, now = old.values.get(key), new.values.get(key)
        if was != now and not key.startswith("kubeup:") and key not in understood:
            changes.append(SettingChange(key, was and "(not shown)", now and "(new value, not shown)"))
        elif was and now and was != now and understood.get(key.removeprefix("kubeup:")) == ENCRYPTED:
            changes.append(_set_again(key))  # written in clear, on one side at least
    return changes


def rendered(old: Settings | None, new: Settings) -> list[RenderedChange]:
    """Machines whose files change alike share one entry."""
    render = topologies.part(new.topology, "effects").rendered
    before, after = render(old.config) if old else {}, render(new.config)
    alike: dict[tuple[str, ...], RenderedChange] = {}
    for title in before | after:
        if title not in after:
            diff = ["-(all of it)"]
        else:
            was, now = before.get(title, "").splitlines(), after[title].splitlines()
            diff = list(unified_diff(was, now, n=2, lineterm=""))[2:]
        if diff:
            edits = tuple(line for line in diff if line.startswith(("+", "-")))
            alike.setdefault(edits, RenderedChange([], diff)).titles.append(title)
    return list(alike.values())
