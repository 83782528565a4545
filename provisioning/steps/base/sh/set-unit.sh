# Needs: unit; boot and now (each a systemctl command such as enable or start, or empty).
[ -z "$now" ] || systemctl daemon-reload
[ -z "$boot" ] || systemctl --no-reload "$boot" "$unit"
[ -z "$now" ] || systemctl "$now" "$unit"
at_boot=$(systemctl is-enabled "$unit" || true)
# A reload is slow. Only for a unit that it has in memory does systemd keep showing the old state without one.
[ "$(systemctl show --property UnitFileState --value "$unit")" = "$at_boot" ] || systemctl daemon-reload
echo "$unit is $at_boot and $(systemctl is-active "$unit" || true)"
