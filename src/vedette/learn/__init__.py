"""From a training set to a detector: splits, encoding, families, the search, and thresholds.

PyTorch, LightGBM and scikit-learn are imported only by the families that use them.
"""
