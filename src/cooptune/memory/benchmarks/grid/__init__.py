"""What the memory benchmarks share: every system under every method, on the same rows."""
