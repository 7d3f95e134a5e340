from tests.simulation.quick import histories

TestHistories = histories(range(100, 200))
