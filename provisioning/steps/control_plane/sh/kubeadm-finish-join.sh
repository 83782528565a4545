# Runs the only phase of a join that remains once the etcd member votes. Needs: configuration discovery unfinished.
(umask 077 && printf %s "$configuration" >join.yaml && printf %s "$discovery" >discovery.conf)
kubeadm join phase control-plane-join mark-control-plane --config join.yaml
rm "$unfinished"
