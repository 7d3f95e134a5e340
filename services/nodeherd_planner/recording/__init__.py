"""What a planner leaves behind for operators: history, and its latest verdicts."""
