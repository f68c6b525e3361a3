"""Runs PyTorch on `portable`: `drift portable` and `drift.portable()`."""
