"""The sine study: the largest frequency that a network learns at a fixed V, by depth and activation.

docs/experiments.md gives the protocol. The parts of this package are:

    protocol    the presets, the settings of one run, and the runs that a study is made of
    targets     the grids, the sine, and a user's own target
    _runs       one run: train a network, or solve for the best one, and score it
    _starts     the two networks that training starts from
    optima      the best ReLU network of depth 1, and the ceiling for any depth
    _rescaling  the same ReLU network at any additive V
    search      the search for k_max, the largest frequency learned
    __main__    the command
"""
