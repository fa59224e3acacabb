from ood_edge.cli.app import main

main()
