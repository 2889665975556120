"""`python -m cooptune`, which is what `accelerate launch -m` runs."""

from cooptune.cli import main

main()
