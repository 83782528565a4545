# Prints the start time and the OCI configuration of every running Kubernetes container. Only reads.
# Needs: mark unit (of the container runtime).
print_bundles() {
    for bundle; do
        for pid_file in "$bundle/init.pid" "$bundle/pidfile"; do
            pid=$(cat "$pid_file" 2>/dev/null) && [ -d "/proc/$pid" ] || continue
            id=${bundle%/userdata}
            printf '\n%s container %s\n%s\n' "$mark" "${id##*/}" "$pid_file"
            stat -c %.9Y "$bundle/config.json" && cat "$bundle/config.json" || true
        done
    done
}

# containerd's state folder is configurable, and each of its shims runs in a bundle inside that folder.
folders_of_shims() {
    for process in /proc/[0-9]*; do
        read -r name 2>/dev/null <"$process/comm" && [ "$name" = containerd-shim ] || continue
        arguments=$(tr '\0' ' ' 2>/dev/null <"$process/cmdline") || continue
        case $arguments in *"-namespace k8s.io "*) ;; *) continue ;; esac
        case $arguments in *" /run/k3s/"*) owner=k3s-agent ;; *) owner=containerd ;; esac
        [ "$owner" = "$unit" ] || continue
        bundle=$(readlink "$process/cwd") && printf '%s\n' "${bundle%/*}" || true
    done | sort -u
}

if [ "$unit" = crio ]; then
    print_bundles /run/containers/storage/*-containers/*/userdata
else
    folders_of_shims | while IFS= read -r folder; do print_bundles "$folder"/*; done
fi
