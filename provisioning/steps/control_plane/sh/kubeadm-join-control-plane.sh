# Needs: configuration discovery unfinished leftovers (files from an interrupted join) skip.
touch "$unfinished"
sync -f /etc/kubernetes
if [ -n "$leftovers" ]; then
    systemctl stop kubelet
    rm -rf --one-file-system $leftovers
fi

# Two kubelets cannot share a host. The standalone kubelet starts again only if kubeadm has not set up the
# regular one.
if systemctl is-active --quiet etcd-kubelet; then
    trap 'systemctl start etcd-kubelet' EXIT
    systemctl stop etcd-kubelet
fi

(umask 077 && printf %s "$configuration" >join.yaml && printf %s "$discovery" >discovery.conf)
watching_kubelet kubeadm join --config join.yaml ${skip:+--skip-phases="$skip"}
rm "$unfinished"
sync -f /etc/kubernetes /var/lib/kubelet
