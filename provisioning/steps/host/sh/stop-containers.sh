# Sends SIGTERM to containers, then SIGKILL to those that do not exit in time.
# Needs: containers (on each line, an id and the path of its PID file) seconds ctr (empty for CRI-O).
running() {
    printf '%s\n' "$containers" | while read -r id pid_file; do
        pid=$(cat "$pid_file" 2>/dev/null) && groups=$(cat "/proc/$pid/cgroup" 2>/dev/null) || continue
        # CRI-O keeps the PID file of an exited container, and the PID may have been reused.
        if [ -n "$ctr" ] || [ "${groups#*"$id"}" != "$groups" ]; then echo "$id $pid"; fi
    done
}

for signal in TERM KILL; do
    running | while read -r id pid; do
        echo "Sending SIG$signal to container $id"
        if [ -n "$ctr" ]; then
            $ctr --namespace k8s.io tasks kill --signal "SIG$signal" "$id" </dev/null || true
        else
            kill -s "$signal" "$pid" || true
        fi
    done
    for _ in $(seq $((seconds * 5))); do
        [ -n "$(running)" ] || break 2
        sleep 0.2
    done
done
