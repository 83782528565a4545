# Has kubeadm write the manifest of a stacked member, without starting it. Needs: configuration path.
(umask 077 && printf %s "$configuration" >etcd-config.yaml)
mkdir -p dry-run
KUBEADM_INIT_DRYRUN_DIR=$PWD/dry-run kubeadm init phase etcd local --config etcd-config.yaml --dry-run >/dev/null
install -m 600 "$(find dry-run -name etcd.yaml | head -n 1)" "$path"
sync "$path"
echo "Wrote $path"
