# Defines watching_kubelet, which runs a kubeadm command. If the kubelet that kubeadm has set up keeps
# exiting, it stops kubeadm and quotes the kubelet, instead of waiting for kubeadm's timeout.
until_kubelet_fails_twice() {
    failed=
    while sleep 2; do
        # Before kubeadm has written the flags, the kubelet is expected to exit.
        [ /var/lib/kubelet/kubeadm-flags.env -nt kubeadm-started ] || continue
        shown=$(systemctl show --property SubState,InvocationID kubelet)
        case $shown in *SubState=auto-restart* | *SubState=failed*) ;; *) continue ;; esac
        invocation=$(echo "$shown" | sed -n 's/^InvocationID=//p')
        case $shown in *SubState=failed*) break ;; esac
        [ "${failed:=$invocation}" = "$invocation" ] || break
    done
    journalctl "_SYSTEMD_INVOCATION_ID=$invocation" --output cat --no-pager >kubelet.log || true
}

watching_kubelet() {
    touch kubeadm-started
    "$@" &
    kubeadm=$!
    { until_kubelet_fails_twice && kill "$kubeadm"; } >/dev/null 2>&1 &
    watcher=$!
    status=0
    wait "$kubeadm" || status=$?
    kill "$watcher" 2>/dev/null || true
    if [ "$status" != 0 ] && [ -e kubelet.log ]; then
        tail -n 15 kubelet.log
        said=$({ tail -n 1 kubelet.log && grep -E '^([EF][0-9]{4} |Error)' kubelet.log; } | tail -n 1)
        echo "error: the kubelet keeps exiting${said:+, and says: ${said#[EF]*] }}" >&2
        return 1
    fi
    return "$status"
}
