"""The solver by itself, against answers that are found by trying everything."""

import random
from itertools import product

import numpy as np
import pytest

from nodeherd_planner.decide.scale_up.packing import pack, tightest_bound
from nodeherd_planner.decide.scale_up.packing.bound import bound_by_volume
from nodeherd_planner.decide.scale_up.packing.highs import Program
from nodeherd_planner.decide.scale_up.packing.knapsack import Knapsack
from nodeherd_planner.decide.scale_up.packing.problem import Problem, Work


def problem_of(demand, needs, capacity, price, limit=None, at_most=None):
    demand, needs, capacity = (np.array(one, np.int64) for one in (demand, needs, capacity))
    most = np.minimum((capacity[:, None] // needs).min(axis=2), at_most or demand)
    limit = np.array(limit or [demand.sum()] * len(price))
    no_budgets = np.zeros((len(price), 0), np.int64), np.zeros(0, np.int64)
    return Problem(demand, needs, capacity, np.array(price, float), limit, most, *no_budgets)


def drawn(seed):
    dice = random.Random(seed)
    return problem_of(
        [dice.randint(4, 40) for _ in range(5)],
        [(dice.randint(8, 50), dice.randint(8, 50)) for _ in range(5)],
        [(dice.randint(50, 100), dice.randint(50, 100)) for _ in range(3)],
        [dice.uniform(1, 2) for _ in range(3)],
        at_most=dice.choice([None, None, 1, 2]),
    )


def every_load(problem, kind):
    loads = np.array(list(product(*(range(most + 1) for most in problem.most[kind]))))
    return loads[(loads @ problem.needs <= problem.capacity[kind]).all(axis=1)]


def linear_optimum(problem):
    program = Program(-problem.demand.astype(float), Work(0))
    for kind, price in enumerate(problem.price):
        loads = every_load(problem, kind)
        program.add_columns(np.full(len(loads), price), -loads.astype(float))
    return program.solve()[0]


@pytest.mark.parametrize("seed", range(12))
def test_a_packing_is_valid_and_its_proven_bound_is_the_linear_optimum(seed):
    problem = drawn(seed)
    packing, optimum = pack(problem), linear_optimum(problem)
    for kind, load, _ in packing.bins:
        assert (load @ problem.needs <= problem.capacity[kind]).all()
        assert (load <= problem.most[kind]).all()
    left, cost, _ = problem.score(packing.bins)
    assert left == 0
    assert packing.lower_bound <= optimum * (1 + 1e-9) <= (cost + 1e-6)
    assert cost <= optimum + problem.price.max()
    assert tightest_bound(problem) == pytest.approx(optimum, rel=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_the_bound_by_volume_is_no_higher_than_the_linear_optimum(seed):
    problem = drawn(seed)
    assert 0 < bound_by_volume(problem) <= linear_optimum(problem) * (1 + 1e-9)


@pytest.mark.parametrize("width", [1, 3, 1000])
@pytest.mark.parametrize("seed", range(10))
def test_a_search_of_any_width_never_understates_what_a_bin_holds(seed, width):
    problem, dice = drawn(seed), np.random.default_rng(seed)
    values, hurdles = dice.uniform(0, 1, 5), np.full(3, 0.01)
    best = np.array([(every_load(problem, kind) @ values).max() for kind in range(3)])
    held = Knapsack(problem, Work(0)).search(values, hurdles, width).held
    assert (held >= best - 1e-9).all()
    assert width < 1000 or held == pytest.approx(best)


@pytest.mark.parametrize(
    ("limit", "kept"), [([9, 9, 9, 9], [0, 3]), ([4, 9, 9, 9], [0, 1, 3]), ([4, 4, 9, 9], range(4))]
)
def test_a_dominated_kind_stays_only_while_the_better_ones_could_run_out(limit, kept):
    problem = problem_of([9], [(1,)], [(4,), (4,), (3,), (8,)], [1, 1, 1.5, 3], limit)
    assert problem.without_dominated()[1].tolist() == list(kept)


@pytest.mark.parametrize("at_most", [None, 1])
def test_two_hundred_sizes_cost_little_more_than_their_bound(at_most):
    dice = random.Random(1)
    cores = [dice.randrange(100, 3000, 50) for _ in range(200)]
    needs = [(cpu, cpu * dice.choice((1, 2, 4, 8))) for cpu in cores]
    sizes = list(product((8000, 16000, 32000), (2, 4, 8)))
    capacity = [(cpu - 100, cpu * ratio) for cpu, ratio in sizes]
    prices = [cpu * (0.032 + 0.004 * ratio) / 1000 for cpu, ratio in sizes]
    problem = problem_of([10] * 200, needs, capacity, prices, at_most=at_most)
    left, cost, _ = problem.score((packing := pack(problem)).bins)
    assert left == 0
    assert cost <= 1.04 * packing.lower_bound
