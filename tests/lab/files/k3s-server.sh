# Gives a control plane that kubeadm has made the files of a k3s server, and takes away what k3s lacks.
server=/var/lib/rancher/k3s/server agent=/var/lib/rancher/k3s/agent
cd "$server/tls"
cp /etc/kubernetes/pki/ca.crt server-ca.crt
sign() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -CA client-ca.crt -CAkey client-ca.key \
        -subj "$2" -addext basicConstraints=CA:FALSE -keyout "$1.key" -out "$1.crt"
}
mkdir -p "$agent" /etc/rancher/k3s
cp server-ca.crt "$agent"
sign "$agent/client-kubelet" "/O=system:nodes/CN=system:node:$(uname -n)"
sign client-admin /O=system:masters/CN=system:admin

export KUBECONFIG=/etc/rancher/k3s/k3s.yaml
kubectl config set-cluster default --server=https://127.0.0.1:6443 --certificate-authority=server-ca.crt --embed-certs
kubectl config set-credentials default --client-certificate=client-admin.crt --client-key=client-admin.key --embed-certs
kubectl config set-context default --cluster=default --user=default
kubectl config use-context default
kubectl delete configmap -n kube-system kubeadm-config kubelet-config
kubectl delete configmap -n kube-public cluster-info
kubectl delete secrets -n kube-system --field-selector=type=bootstrap.kubernetes.io/token

hash=$(sha256sum server-ca.crt | cut -c 1-64)
echo "K10$hash::server:$(openssl rand -hex 16)" >"$server/token"
echo "K10$hash::node:$(openssl rand -hex 16)" >"$server/agent-token"
printf '[Service]\nType=notify\nExecStart=/usr/local/bin/k3s server\n' >/etc/systemd/system/k3s.service
systemctl daemon-reload
systemctl start k3s
