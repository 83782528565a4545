"""Each figure of docs/performance.md, beside its baseline from the same run. `make bench` prints them."""
