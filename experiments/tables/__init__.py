"""The table study: regularisers and complete learners, compared on tables from one of three sources.

docs/tables.md gives the protocol. The parts of this package are:

    protocol        the presets, the flags, and the settings of one run
    preparation     from the flags to the tables
    _data           the five bundled tables, with their standard splits
    _own            any other table, such as a user's, with its folds
    _sources        where the twenty unseen tables come from
    _splitting      one split, and how a method is scored on it
    runs            one run, and the order of the runs
    _networks       a regulariser on the plain network
    _peers          the complete learners, with _boosting, _elastic_net and _optional_peers
    _final_fit      the estimator on all rows, with _dependence
    __main__        the command
"""
