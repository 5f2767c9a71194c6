"""``python -m citycast``."""

from citycast.cli import main

main()
