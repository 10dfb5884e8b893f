"""s-rectangular sets, by one primal programme for each state."""
