"""`python -m fastgibbs` is the `fastgibbs` command."""

from fastgibbs._cli import main

if __name__ == "__main__":
    raise SystemExit(main())
