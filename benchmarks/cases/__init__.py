"""Each module in this package defines `run_case(context: BenchmarkContext) -> Iterator[Row]`."""
