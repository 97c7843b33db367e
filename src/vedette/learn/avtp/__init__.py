"""Training on AVTP streams: causal models of single frames, and the paper's windowed networks."""
