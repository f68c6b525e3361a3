"""`drift trace` and `drift why`. docs/why.md describes the method and the file format.

In the traced program: tracer, hooks, dispatch, tensors, live, judge and cases, which need PyTorch.
Outside it: inquiry, sides, verdicts, fixes and the reports. The rest serves both.
"""
