"""Lets `python -m textclf_cli` stand in for the `textclf` command."""

from .main import main

main()
