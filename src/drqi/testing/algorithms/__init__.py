"""DRQI and LM-DRQI in stages, each of which a diagnosis can replace.

The centres and radii come from `drqi.reference.algorithms`, which is imported only when needed
because it loads CVXPY. The sweeps are quicker than its own, and the tests compare the two.
"""
