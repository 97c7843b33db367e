"""Detection of records unlike the benign ones, with NumPy alone.

`strangeness` builds the graph from `clusters`, and `benign_only` makes a whole model of it.
"""
