from abhed.access.cli.main import main

main()
