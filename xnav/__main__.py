"""`python -m xnav`."""

import sys

from xnav.cli.main import main

sys.exit(main())
