# Every phase except preflight keeps existing files, so an interrupted init continues with the same CA.
# Needs: configuration unfinished skip.
mkdir -p /etc/kubernetes
touch "$unfinished"
sync -f /etc/kubernetes
(umask 077 && printf %s "$configuration" >init.yaml)
watching_kubelet kubeadm init --config init.yaml --skip-token-print ${skip:+--skip-phases="$skip"}
rm "$unfinished"
sync -f /etc/kubernetes /var/lib/kubelet
