"""What the functions behind the commands return."""

import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import Any

Findings = Mapping[str, Any]


class Result(dict[str, Any]):
    """What a command prints with `--json`, as a dict that itself prints as a short summary."""

    def __init__(self, values: Findings, summary: Callable[[Findings], Iterable[str]]) -> None:
        super().__init__(values)
        self._summary = [line for line in summary(values) if line]

    def __repr__(self) -> str:
        return "\n".join([*self._summary, textwrap.fill(f"Keys: {', '.join(self)}.", 100)])
