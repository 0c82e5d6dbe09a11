"""The parts of the report. Each module turns a workload into blocks, and knows neither files nor HTML.

To add a part, write a module with a `build` function and list it in SECTIONS.
"""

from collections.abc import Callable, Iterator

from ..blocks import Block
from ..grouping import Workload
from ..styles import Styles
from . import domains, live, run_table, simulated, strategy_curves, training

Section = Callable[[Workload, Styles], Iterator[Block]]

# In page order. A section that yields nothing for a workload is left out, with its heading.
SECTIONS: dict[str, Section] = {
    "Runs": run_table.build,
    "Training": training.build,
    "By domain": domains.build,
    "On the simulated network": simulated.build,
    "On the live clock": live.build,
    "Logged by the strategies": strategy_curves.build,
}
