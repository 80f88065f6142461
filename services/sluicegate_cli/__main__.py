from sluicegate_cli.main import main

main()
