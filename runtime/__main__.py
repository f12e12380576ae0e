"""`python -m gradsmith`, the same as the `gradsmith` command."""

import sys

from .compiler.cli import main

sys.exit(main())
