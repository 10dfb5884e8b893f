"""The expected total reward, for gamma 1."""
