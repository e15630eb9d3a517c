"""Strategic merge patches, without their directives, on plain JSON."""

from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

from muster.api.k8s.meta import Json


class Strategy(NamedTuple):
    """A mapping is merged unless it is `whole`, and a list only if it has `keys`."""

    keys: Mapping[str, tuple[str, ...]]  # the fields that identify an item of each such list
    whole: Container[str] = ()  # these mappings, and the items of these lists, are replaced
    by_position: Container[str] = ()  # in these lists, an item with no key goes by its position

    def merged(self, base: Json, patch: Json) -> Json:
        """It changes neither. A None in the patch sets nothing."""
        given = ((field, new) for field, new in patch.items() if new is not None)
        return base | {field: self._value(field, base.get(field), new) for field, new in given}

    def _value(self, field: str, old: Any, new: Any) -> Any:
        if isinstance(old, dict) and isinstance(new, dict) and field not in self.whole:
            return self.merged(old, new)
        if field in self.keys and _are_objects(old) and _are_objects(new):
            return self._items(field, old, new)
        return new

    def _items(self, field: str, old: Sequence[Json], new: Sequence[Json]) -> list[Json]:
        def identity(item: Json) -> str:
            return str([item.get(key) for key in self.keys[field]])

        items, places = list(old), {identity(item): place for place, item in enumerate(old)}
        for position, item in enumerate(new):
            is_positional = field in self.by_position and identity(item) == identity({})
            place = position if is_positional else places.get(identity(item), len(old))
            if place >= len(old):
                items.append(item)
            else:
                items[place] = self._value(field, items[place], item)
        return items


def _are_objects(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, dict) for item in value)
