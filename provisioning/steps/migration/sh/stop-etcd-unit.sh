# Needs: unit.
systemctl --no-reload disable "$unit"
systemctl stop --no-block "$unit"
# etcd takes no new request now, but would wait up to 15 s for watches that never end. All that it has
# acknowledged is in its log.
for _ in $(seq 20); do
    case $(systemctl is-active "$unit") in inactive | failed) break ;; *) sleep 0.1 ;; esac
done
systemctl kill --signal=KILL "$unit" 2>/dev/null || true
systemctl stop "$unit"
systemctl reset-failed "$unit" 2>/dev/null || true
