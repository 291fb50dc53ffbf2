import sys

from bitgist._cli.main import main

sys.exit(main())
