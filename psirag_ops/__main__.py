"""`python -m psirag_ops` is `psirag`."""

from psirag_ops.cli import main

if __name__ == "__main__":
    main()
