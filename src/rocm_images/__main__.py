import sys

from rocm_images.cli.main import main

sys.exit(main())
