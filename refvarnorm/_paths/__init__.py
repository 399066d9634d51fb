"""The path V of any PyTorch model. `refvarnorm.torch` is the public face of this package.

The path V is the sum, over all paths from an input or a bias to an output, of the product of the
magnitudes of the weights on the path. One forward pass on an input of ones computes it, if each
operation is replaced by its form in magnitudes.

operations.py lists those replacements, and is the file to read. tracing.py runs a model with them.
chains.py and pruning.py watch such a run, to find a plain MLP and to find the weights to prune.
"""
