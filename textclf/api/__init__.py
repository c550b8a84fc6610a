"""The public Python names. `textclf/__init__.py` imports each when it is first used."""
