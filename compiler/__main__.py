"""`python -m compiler`, which works in a checkout that has never been built."""

import sys

from .cli import main

sys.exit(main())
