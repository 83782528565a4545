# Asks containers to end, and kills those that have not in time. Needs: ids seconds.
running() {
    for id in $ids; do
        pid=$(cat "/run/containerd/io.containerd.runtime.v2.task/k8s.io/$id/init.pid" 2>/dev/null) || continue
        [ ! -d "/proc/$pid" ] || echo "$id"
    done
}

for signal in SIGTERM SIGKILL; do
    for id in $(running); do
        echo "Sending $signal to container $id"
        ctr --namespace k8s.io tasks kill --signal "$signal" "$id" || true
    done
    for _ in $(seq $((seconds * 5))); do
        [ -n "$(running)" ] || break 2
        sleep 0.2
    done
done
