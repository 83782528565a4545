# Needs: unit; boot and now (each a verb of systemctl, or empty).
[ -z "$now" ] || systemctl daemon-reload
[ -z "$boot" ] || systemctl --no-reload "$boot" "$unit"
[ -z "$now" ] || systemctl "$now" "$unit"
echo "$unit is $(systemctl is-enabled "$unit" || true) and $(systemctl is-active "$unit" || true)"
