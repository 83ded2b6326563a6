"""`python -m asyncreactor` is the `asyncreactor` command."""

from asyncreactor.cli import main

if __name__ == "__main__":
    main()
