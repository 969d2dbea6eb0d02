"""A progress bar on a terminal, where tqdm is installed."""

import sys
from importlib.util import find_spec
from typing import Self


class Progress:
    def __init__(self, title: str, total: int, unit: str) -> None:
        self.bar = None
        if find_spec("tqdm") and sys.stderr.isatty():
            from tqdm import tqdm

            self.bar = tqdm(desc=title, total=total, unit=f" {unit}", leave=False)
        else:
            print(f"{title} {total} {unit}", file=sys.stderr, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.bar is not None:
            self.bar.close()

    def advance(self, count: int) -> None:
        if self.bar is not None:
            self.bar.update(count)

    def say(self, line: str) -> None:
        if self.bar is not None:
            self.bar.write(line)
        else:
            print(line, flush=True)
