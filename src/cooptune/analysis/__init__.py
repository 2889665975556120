"""From logged matches to cells, intervals, comparisons and findings. It writes no sentences."""
