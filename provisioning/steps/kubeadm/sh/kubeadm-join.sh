# Needs: configuration discovery leftovers (files from an earlier join) ca_copy (may be empty).
if [ -n "$leftovers" ]; then
    systemctl stop kubelet
    rm -f $leftovers
fi

# Kubespray's folder of certificates is kubeadm's under another name, and kubeadm refuses to find a CA there.
[ ! "$ca_copy" -ef /etc/kubernetes/pki/ca.crt ] || rm "$ca_copy"

# These are written to the command's directory, which only root can read and which is deleted afterwards.
(umask 077 && printf %s "$configuration" >join.yaml && printf %s "$discovery" >discovery.conf)
if ! watching_kubelet kubeadm join --config join.yaml; then
    # The kubelet writes its kubeconfig before it has a certificate. Left there, the host would look joined.
    certificate=/var/lib/kubelet/pki/kubelet-client-current.pem
    if grep -qsF "$certificate" /etc/kubernetes/kubelet.conf && [ ! -e "$certificate" ]; then
        systemctl stop kubelet
        rm /etc/kubernetes/kubelet.conf
    fi
    exit 1
fi
sync -f /etc/kubernetes /var/lib/kubelet
