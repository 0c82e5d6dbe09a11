"""The live clock's wall time beside the default clock's, and how busy it keeps the cores."""

from statistics import median

from measure import locogym_run

PAIRS = 5
STEADY = "wan:step=100ms"
UNEVEN = f"{STEADY},speed_spread=3,jitter=0.1"


def beside_lock_step(strategy: str, **settings: object) -> None:
    def seconds(clock: str) -> float:
        run = locogym_run(strategy=strategy, clock=clock, network=STEADY, eval_every=50, **settings)
        return float(run.result["wall_seconds"])

    ratios = [seconds("live") / seconds("replay") for _ in range(PAIRS)]
    print(
        f"{strategy}, {settings['model']}, {settings['nodes']} nodes: live takes {median(ratios):.2f}× "
        f"the default clock's wall time ({min(ratios):.2f} to {max(ratios):.2f})"
    )


def cores_kept_busy(strategy: str, length: dict[str, object], **settings: object) -> float:
    def busy() -> float:
        """A run of one step stands for start-up, and is taken off."""
        common = {"strategy": strategy, "nodes": 8, "cores": 2} | settings
        run, start_up = locogym_run(**length, **common), locogym_run(steps=1, **common)
        return (run.cpu_seconds - start_up.cpu_seconds) / (run.seconds - start_up.seconds)

    return median(busy() for _ in range(3))


if __name__ == "__main__":
    for strategy in ("allreduce", "diloco:H=10", "demo"):
        beside_lock_step(strategy, model="gpt-tiny", nodes=8, steps=150)
    beside_lock_step("diloco:H=10", model="gpt-small", nodes=4, steps=50)
    cores = cores_kept_busy("diloco:H=8", {"steps": 90})
    print(f"diloco:H=8, gpt-tiny, 8 nodes in lock step: {cores:.2f} of 2 cores busy")
    for strategy in ("async-diloco:H=8", "decoupled-diloco", "halos", "fedbuff"):
        cores = cores_kept_busy(strategy, {"duration": "15s"}, clock="live", network=UNEVEN)
        print(f"{strategy}, gpt-tiny, 8 uneven nodes: {cores:.2f} of 2 cores busy")
