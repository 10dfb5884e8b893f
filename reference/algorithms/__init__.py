"""Each algorithm once more, from a log to its bound, on dense arrays and in its source's notation.

Nothing here imports the rest of drqi, so a fault there cannot hide here too. algorithms.md
maps the sources to these files. They are for reading and for small tables: they check no input,
and their answers are as exact as the solver, without the rounding allowance of `drqi.fit`.
"""
