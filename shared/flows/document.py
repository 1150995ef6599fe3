"""YAML as plain data, with the line of every key. No tag can build an object."""

import re
from dataclasses import dataclass, field
from typing import Any

import yaml

MAX_CHARACTERS = 1 << 18
MAX_VALUES, MAX_EXPANDED = 50_000, 1 << 20  # Aliases can make a short text very large.
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,99})(\.\d+)?([eE][-+]\d+)?")
_PLAIN = {
    f"tag:yaml.org,2002:{tag}" for tag in ("str", "int", "float", "bool", "null", "timestamp", "seq", "map", "value")
}

Place = tuple[str | int, ...]


@dataclass
class Problem(Exception):
    line: int | None
    message: str

    def __str__(self) -> str:
        return self.message if self.line is None else f"line {self.line}: {self.message}"


@dataclass
class Document:
    value: Any = None
    lines: dict[Place, int] = field(default_factory=dict)
    _values: int = 0
    _characters: int = 0

    @classmethod
    def parse(cls, text: str) -> "Document":
        """Only true and false are booleans, and only what JSON would call a number is one: No and 007 are text."""
        if len(text) > MAX_CHARACTERS:
            raise Problem(None, f"a flow may hold {MAX_CHARACTERS:,} characters. Is this a flow file?")
        document = cls()
        try:
            root = yaml.compose(text, yaml.SafeLoader)
            document.value = root and document._read(root, ())
        except yaml.YAMLError as error:
            mark, cause = (
                getattr(error, "problem_mark", None),
                getattr(error, "problem", "it holds a control character"),
            )
            hint = " Inside { } or [ ], put a ${NAME} in quotes." if "${" in text and "'{'" in cause else ""
            raise Problem(mark and mark.line + 1, f"this is not YAML: {cause}.{hint}") from None
        except RecursionError:
            raise Problem(None, "it is nested too deeply.") from None
        return document

    def line(self, *place: str | int) -> int | None:
        """Of the place, or of the nearest that holds it."""
        return next((self.lines[place[:n]] for n in range(len(place), -1, -1) if place[:n] in self.lines), None)

    def _read(self, node: yaml.Node, place: Place) -> Any:
        line = self.lines.setdefault(place, node.start_mark.line + 1)
        self._count(node, line)
        if node.tag not in _PLAIN:
            raise Problem(line, "a flow holds only plain values, with no tags.")
        if isinstance(node, yaml.SequenceNode):
            return [self._read(item, (*place, n)) for n, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        kind = node.tag.rpartition(":")[2]
        if kind in ("int", "float") and _NUMBER.fullmatch(node.value):
            return int(node.value) if node.value.lstrip("-").isdigit() else float(node.value)
        if kind == "bool" and node.value.lower() in ("true", "false"):
            return node.value.lower() == "true"
        return None if kind == "null" else node.value

    def _count(self, node: yaml.Node, line: int) -> None:
        self._values += 1
        self._characters += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
        if self._values > MAX_VALUES or self._characters > MAX_EXPANDED:
            most = f"{MAX_VALUES:,} keys and values, of {MAX_EXPANDED:,} characters"
            raise Problem(line, f"with its aliases written out, a flow may hold {most}.")

    def _mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise Problem(line, "a key is a plain name.")
            self._count(key, line)
            if key.value in own:
                raise Problem(line, f"{key.value} is given twice.")
            self.lines[*place, key.value] = line
            if key.value == "<<" and isinstance(value, yaml.MappingNode):
                merged |= self._read(value, (*place, key.value))
            else:
                own[key.value] = self._read(value, (*place, key.value))
        return merged | own
