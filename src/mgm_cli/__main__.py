from mgm_cli.main import main

main()
