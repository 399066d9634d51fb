"""The image study: the penalties against AdamW and L2, on MNIST, Fashion-MNIST or your own images.

docs/experiments.md gives the protocol. The parts of this package are:

    protocol      the presets, the flags, and the settings of one run
    _preparation  fitting a protocol to the data
    _training     one run: train a network and score it
    brackets      which strengths a grid lacks, if it is to bracket its optimum
    _search       extending every grid in that way
    __main__      the command
"""
