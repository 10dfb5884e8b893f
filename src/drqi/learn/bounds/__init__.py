"""From a divided log and a policy to bounds on its value."""
