# kubeadm keeps a certificate that exists and is valid. Needs: configuration.
(umask 077 && printf %s "$configuration" >etcd-config.yaml)
for name in etcd-server etcd-peer etcd-healthcheck-client apiserver-etcd-client; do
    kubeadm init phase certs "$name" --config etcd-config.yaml
done
