# Only reads.
# Needs: unit.
systemctl show "$unit" --property LoadState,ActiveState,SubState,UnitFileState
