# Needs: paths (ours, so without spaces).
# Stopped first: a running hub would write its cache again.
systemctl disable --now yurthub 2>/dev/null || systemctl stop yurthub 2>/dev/null || true
rm -rf --one-file-system $paths
rmdir /etc/systemd/system/yurthub.service.d /var/lib/openyurt 2>/dev/null || true
systemctl daemon-reload
systemctl reset-failed yurthub 2>/dev/null || true
echo "Stopped YurtHub and removed $paths"
