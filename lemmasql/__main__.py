from lemmasql.cli import main

main()
