#!/usr/bin/env python3
from controlplane.cli import manage

if __name__ == "__main__":
    manage()
