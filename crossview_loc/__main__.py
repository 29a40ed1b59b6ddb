import sys

from crossview_loc.cli.main import main

sys.exit(main())
