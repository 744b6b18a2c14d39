import sys

from eetdeploy.cli import main

sys.exit(main())
