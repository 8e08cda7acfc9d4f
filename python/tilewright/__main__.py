"""`python -m tilewright` is the `tilewright` command."""

from _tilewright_command import main

if __name__ == "__main__":
    main()
