"""From a training set to a detector.

A `task` is learnt in one of three ways: `supervised/` searches among the `families/`, `novelty/`
needs only benign rows, and `adapt/` corrects a model. `run` picks the way for tables, and `traffic`
for networks; `avtp/` and `uav/` have their own. `convert/` reads other libraries' models.

PyTorch, LightGBM and scikit-learn are imported only by the modules that use them.
"""
