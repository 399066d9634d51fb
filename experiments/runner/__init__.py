"""What works beneath a sweep. A study needs none of it, since `_sweep.py` calls it.

folder.py          the results folder, as one study follows another
workers.py         where the runs execute
fingerprints.py    how an edit to the method is noticed
"""
