# With a version, kubeadm does not look for the newest release. Only reads.
# Needs: version.
kubeadm config images list --kubernetes-version "$version"
