"""`python -m streams` is `stitch`."""

import sys

from streams.cli import main

sys.exit(main())
