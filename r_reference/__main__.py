"""``python -m r_reference`` is the ``rparity`` command."""

from r_reference.cli import main

if __name__ == "__main__":
    main()
