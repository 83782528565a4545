"""Rebuilding a cluster's control plane from a snapshot, on blank hosts."""
