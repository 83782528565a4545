#!/usr/bin/env python3
from controlplane.cli import main

if __name__ == "__main__":
    main()
