from motiontune.cli.main import main

main()
