"""Which device answers a batch."""

from geocluster_core.devices import require_device
from geocluster_core.options import Device
from geocluster_core.results import Array
from geocluster_core.search.batch import Sieve
from geocluster_core.search.cpu import CpuEngine
from geocluster_core.search.engine import Columns, Plan
from geocluster_core.search.tree import Tree


class Placement:
    def __init__(self, tree: Tree, device: Device, threads: int | None) -> None:
        require_device(device)
        self._cpu, self.device = CpuEngine(tree, threads), "cpu"

    def run(self, points: Array, sieve: Sieve, plan: Plan, max_results: int | None) -> tuple[Columns, str]:
        return self._cpu.run(points, sieve, plan, max_results), "cpu"

    def warm(self) -> None:
        pass
