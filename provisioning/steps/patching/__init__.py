"""Updating a host's OS packages and its container runtime, and rebooting if that is needed."""
