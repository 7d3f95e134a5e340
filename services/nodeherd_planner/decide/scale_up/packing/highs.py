"""A linear program in HiGHS. Its work is counted in simplex iterations, never by a clock."""

import highspy
import numpy as np

from nodeherd_planner.decide.scale_up.packing.problem import Counts, Values, Work

_OPTIONS: dict[str, int | str] = {"output_flag": False, "threads": 1, "presolve": "off"}
# A plain branch and bound. HiGHS's heuristics and strong branching would take most of the time.
_WHOLE_OPTIONS: dict[str, int | float] = {
    "mip_max_nodes": 200,
    "mip_rel_gap": 0.0,
    "mip_pscost_minreliable": 0,
    "mip_pool_soft_limit": 1,
    "mip_heuristic_effort": 0.0,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_root_reduced_cost": False,
}


class Program:
    """Minimise the cost of columns, taken in amounts from zero up, with `rows <= ceilings`."""

    def __init__(self, ceilings: Values, work: Work) -> None:
        self._highs, self._work = highspy.Highs(), work  # type: ignore[no-untyped-call]
        for name, value in _OPTIONS.items():
            self._highs.setOptionValue(name, value)
        self._highs.addRows(len(ceilings), np.full(len(ceilings), -np.inf), ceilings, 0, [], [], [])

    def add_columns(
        self, costs: Values, entries: Values, most: Counts | None = None, rows: Counts | None = None
    ) -> None:
        """`entries` is by column and row. For a sparse program, `rows` gives each entry's row."""
        columns, places = np.nonzero(entries)
        starts = np.searchsorted(columns, np.arange(len(costs)))
        highest = np.full(len(costs), np.inf) if most is None else most.astype(np.float64)
        where = places if rows is None else rows[columns, places]
        matrix = len(where), starts, where, entries[columns, places]
        self._highs.addCols(len(costs), costs, 0 * costs, highest, *matrix)

    def solve(self) -> tuple[float, Values, Values]:
        """The cost, each column's amount, and what a unit more of each ceiling would save."""
        highs = self._highs
        highs.run()
        iterations, entries = highs.getInfo().simplex_iteration_count, highs.getNumNz()
        self._work.spend(400 + entries / 5 + iterations * (5 + entries / 200))
        solution = highs.getSolution()
        savings = np.maximum(-np.array(solution.row_dual), 0)
        return highs.getObjectiveValue(), np.array(solution.col_value), savings

    def solve_whole(self, columns: int) -> Counts:
        """The best whole amounts of the first `columns` that a bounded search finds."""
        highs = self._highs
        for name, value in _WHOLE_OPTIONS.items():
            highs.setOptionValue(name, value)
        whole = np.full(columns, highspy.HighsVarType.kInteger.value, np.uint8)
        highs.changeColsIntegrality(columns, np.arange(columns, dtype=np.int32), whole)
        highs.run()
        solution = highs.getSolution()
        amounts = solution.col_value[:columns] if solution.value_valid else np.zeros(columns)
        return np.asarray(np.rint(amounts), np.int64)
