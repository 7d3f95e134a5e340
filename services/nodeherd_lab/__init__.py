"""A local cluster and cloud for the demo, the tests and the benchmarks."""
