# Needs: configuration discovery leftovers (files from an earlier join).
if [ -n "$leftovers" ]; then
    systemctl stop kubelet
    rm -f $leftovers
fi

# These are written to the command's directory, which only root can read and which is deleted afterwards.
(umask 077 && printf %s "$configuration" >join.yaml && printf %s "$discovery" >discovery.conf)
watching_kubelet kubeadm join --config join.yaml
sync -f /etc/kubernetes /var/lib/kubelet
