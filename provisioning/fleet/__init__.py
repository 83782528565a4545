"""The fleet file: comparing it with the inventory, and the run that makes it real."""
