import sys

from refvarnorm.commands import guarded

from . import main

if __name__ == "__main__":
    sys.exit(guarded(main))
