"""Bringing an inventory in, and out again. The readers in `formats` use no database."""
