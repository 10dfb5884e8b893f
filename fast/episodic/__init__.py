"""A lower and an upper bound for each state, as gamma 1 and relative accuracy need."""
