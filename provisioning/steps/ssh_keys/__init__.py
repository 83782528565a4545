"""Replacing a credential's SSH key on its hosts."""
