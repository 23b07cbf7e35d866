from lightning_gdyn.cli import main

raise SystemExit(main())
