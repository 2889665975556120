"""The calibration methods on MemSyco-Bench (Xiang et al., arXiv:2607.01071)."""
