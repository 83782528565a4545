# Needs: unit. Only reads.
journalctl --unit "$unit" --lines 30 --output cat --no-pager || true
