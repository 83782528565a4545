"""Applying the inventory's settings to a joined node, and putting the old ones back if it fails."""
