from vqla.cli import main

main()
