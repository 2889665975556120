"""Memory systems and calibration methods on PersistBench, and on rows of the same form."""
