"""The linear and integer programs, in HiGHS. Each stops on a count of work, never on a clock."""

import highspy
import numpy as np

from nodeherd_planner.decide.scale_up.packing.problem import Counts, Problem, Values

_OPTIONS: dict[str, int | str] = {
    "output_flag": False,
    "threads": 1,
    "presolve": "off",
    "mip_detect_symmetry": False,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_pscost_minreliable": 0,
    "mip_allow_cut_separation_at_nodes": False,
}


class Program:
    """Minimise the cost of columns, taken in amounts from zero up, with `rows <= ceilings`."""

    def __init__(self, ceilings: Values) -> None:
        self._highs = highspy.Highs()  # type: ignore[no-untyped-call]
        for name, value in _OPTIONS.items():
            self._highs.setOptionValue(name, value)
        self._highs.addRows(len(ceilings), np.full(len(ceilings), -np.inf), ceilings, 0, [], [], [])

    def add_columns(self, costs: Values, entries: Values, most: Counts | None = None) -> None:
        columns, rows = np.nonzero(entries)
        starts = np.searchsorted(columns, np.arange(len(costs)))
        highest = np.full(len(costs), np.inf) if most is None else most.astype(np.float64)
        self._highs.addCols(
            len(costs), costs, 0 * costs, highest, len(rows), starts, rows, entries[columns, rows]
        )

    def solve(self) -> tuple[float, Values, Values]:
        """The cost, each column's amount, and what a unit more of each ceiling would save."""
        self._highs.run()
        solution = self._highs.getSolution()
        savings = np.maximum(-np.array(solution.row_dual), 0)
        return self._highs.getObjectiveValue(), np.array(solution.col_value), savings

    def solve_whole(self, nodes: int, gap: float) -> tuple[Counts | None, float]:
        """The best whole amounts found, and a cost that none can go below."""
        columns = self._highs.getNumCol()
        whole = np.full(columns, highspy.HighsVarType.kInteger)
        self._highs.changeColsIntegrality(columns, np.arange(columns, dtype=np.int32), whole)
        self._highs.setOptionValue("mip_max_nodes", nodes)
        self._highs.setOptionValue("mip_rel_gap", gap)
        self._highs.run()
        solution = self._highs.getSolution()
        amounts = np.rint(solution.col_value).astype(np.int64) if solution.value_valid else None
        return amounts, self._highs.getInfo().mip_dual_bound


def _one_bin(problem: Problem, kind: int, values: Values) -> tuple[Program, Counts]:
    items = np.flatnonzero((values > 0) & (problem.most[kind] > 0))
    program = Program(np.ones(problem.needs.shape[1]))
    program.add_columns(-values[items], problem.shares[kind, items], problem.most[kind, items])
    return program, items


def best_cut_load(problem: Problem, kind: int, values: Values) -> float:
    """The most value that one bin would hold if items could be cut."""
    return -_one_bin(problem, kind, values)[0].solve()[0]


def best_load(problem: Problem, kind: int, values: Values, nodes: int) -> tuple[Counts, float]:
    """The most valuable load found for one bin, and a value that no load exceeds."""
    program, items = _one_bin(problem, kind, values)
    amounts, floor = program.solve_whole(nodes, gap=1e-5)
    load = np.zeros(len(values), np.int64)
    if amounts is not None:
        load[items] = amounts
    # The solver allows itself a rounding error, and a node does not.
    return load * (load @ problem.needs <= problem.capacity[kind]).all(), -floor
