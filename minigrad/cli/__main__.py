"""`python -m minigrad.cli`, for when pip's folder of scripts is not on the PATH, as is usual on Windows."""

from minigrad.cli.main import main

main()
