"""Makes and grades runs concurrently, under one budget. It knows no suite and writes no report."""
