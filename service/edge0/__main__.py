from edge0.cli import main

main()
