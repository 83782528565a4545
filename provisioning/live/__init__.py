"""Keeps the state of every cluster's Nodes current between runs, by watching its API server."""
