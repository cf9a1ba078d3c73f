import sys

from abgate.cli import main

sys.exit(main())
