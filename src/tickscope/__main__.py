import sys

from tickscope.cli.main import main

sys.exit(main())
