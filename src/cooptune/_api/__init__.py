"""The public functions and their results. `cooptune/__init__.py` exports them."""
