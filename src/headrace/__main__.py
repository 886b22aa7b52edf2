"""`python -m headrace`."""

import sys

from headrace._src.tools.cli import main

if __name__ == "__main__":
    sys.exit(main())
