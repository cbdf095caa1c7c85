//! The order rows of the benchmark.
