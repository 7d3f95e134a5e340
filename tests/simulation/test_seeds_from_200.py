from tests.simulation.quick import histories

TestHistories = histories(range(200, 300))
