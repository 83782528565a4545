# Needs: path; kept (empty if the program was not replaced).
[ ! -e "$kept" ] || mv --verbose "$kept" "$path"
if [ -e /etc/systemd/system/yurthub.service ]; then
    systemctl daemon-reload
    systemctl reset-failed yurthub 2>/dev/null || true
    systemctl restart yurthub
fi
