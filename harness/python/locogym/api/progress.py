"""One bar on standard error: of a run's steps, or of a study's runs."""

import sys
from collections.abc import Mapping
from typing import Any

from tqdm import tqdm


class Progress:
    def __init__(self, *, is_shown: bool) -> None:
        self._is_shown = is_shown
        self._bar: Any = None

    def show_runs(self, done: int, total: int) -> None:
        if self._bar is not None or done < total:
            self._show("run", done, total)

    def show_step(self, news: Mapping[str, Any]) -> None:
        losses = [
            f"{name} {news[key]:.3f}"
            for name, key in (("loss", "loss"), ("val", "val_loss"))
            if news[key] is not None
        ]
        if self._bar is not None and self._bar.unit == "run":
            self._bar.set_postfix_str(", ".join([f"{news['label']:.40} at step {news['step']}", *losses[:1]]))
            return
        self._show("step", news["step"], max(news["step"], news["steps"]))
        if self._bar is not None:
            self._bar.set_description_str(f"{news['label']:.32}", refresh=False)
            self._bar.set_postfix_str(", ".join([*losses, f"sent {news['sent']}"]))

    def _show(self, unit: str, done: int, total: int) -> None:
        if self._bar is None and self._is_shown:
            self._bar = tqdm(initial=done, total=total, unit=unit, file=sys.stderr, dynamic_ncols=True)
        if self._bar is not None:
            self._bar.total = total
            self._bar.update(done - self._bar.n)

    def say(self, line: str) -> None:
        tqdm.write(line, file=sys.stderr)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
