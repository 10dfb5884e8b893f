"""Benchmark cases and the tracking of regressions."""

# The factor, beyond the noise, from which a case counts as slower.
THRESHOLD = 1.25
# How far the values of a built-in case may be from the exact ones.
TOL = 1e-8
