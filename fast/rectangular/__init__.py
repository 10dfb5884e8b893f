"""s-rectangular sets: the balls' kernels, under a search for nature's split of each budget."""
