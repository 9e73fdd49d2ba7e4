from detl.cli import main

main()
