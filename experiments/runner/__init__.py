"""What works beneath the sweep of `_sweep.py`.

folder.py          the results folder, as one study follows another
ledger.py          writing there without harm to a user's files
workers.py         where the runs execute
fingerprints.py    how an edit to the method is noticed
starting.py        Ctrl-C before a command has begun
migrations.py      the results of earlier releases
"""
