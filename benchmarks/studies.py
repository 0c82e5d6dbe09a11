"""How well a study of small runs fills the machine: cores kept busy, one run at a time and by default."""

import resource
import statistics
import tempfile

from measure import PROGRAM, flags, measure

PAIRS = 3


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def sweep(*more: str) -> tuple[float, float]:
    """The wall seconds of eight one-node trials, with their plot, and the cores that they kept busy."""
    with tempfile.TemporaryDirectory() as folder:
        settings = flags(db=f"{folder}/bench.db", out=f"{folder}/plots", nodes=1, steps=1000, devices="cpu")
        rates = "strategy.optimizer.lr=" + ",".join(f"{step}e-3" for step in range(1, 9))
        before = cpu_seconds_of_children()
        seconds = measure([PROGRAM, "sweep", "--json", "--vary", rates, *settings, *more]).seconds
        return seconds, (cpu_seconds_of_children() - before) / seconds


if __name__ == "__main__":
    pairs = [(sweep("--jobs=1"), sweep()) for _ in range(PAIRS)]
    alone, together = (statistics.median(pair[side][1] for pair in pairs) for side in (0, 1))
    speed_up = statistics.median(one[0] / many[0] for one, many in pairs)
    print(f"eight one-node trials keep {together:.2f} cores busy, and {alone:.2f} at --jobs 1")
    print(f"they end {speed_up:.2f}× as soon")
