"""`python -m streams` is `stitch`."""

import sys

from streams.cli.main import main

sys.exit(main())
