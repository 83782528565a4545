# The time and the OCI configuration of every running Kubernetes container. Only reads.
# Needs: mark.
for bundle in /run/containerd/io.containerd.runtime.v2.task/k8s.io/*; do
    pid=$(cat "$bundle/init.pid" 2>/dev/null) && [ -d "/proc/$pid" ] || continue
    printf '\n%s container %s\n' "$mark" "${bundle##*/}"
    stat -c %.9Y "$bundle/config.json" && cat "$bundle/config.json" || true
done
