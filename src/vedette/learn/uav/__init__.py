"""Training on flights: a classifier of the features, inside the graph that computes them."""
