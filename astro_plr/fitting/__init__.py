"""Fits of many data sets at once: tabulated models, a batched optimiser and a global scan."""
