# Makes the host's Kubernetes programs those of held packages, and puts a later version in a repository on its disk,
# at pkgs.k8s.io's paths. Needs: old new; and the new programs in /var/srv/new.
pack() { # version, folder of the programs
    repository="/var/srv/core:/stable:/v${1%.*}/deb"
    mkdir -p "$repository"
    cd "$repository"
    for name in kubeadm kubelet kubectl; do
        install -D "$2/$name" "$name/usr/bin/$name"
        mkdir "$name/DEBIAN"
        printf 'Package: %s\nVersion: %s-1.1\nArchitecture: amd64\nMaintainer: lab\nDescription: %s\n' \
            "$name" "$1" "$name" | tee "$name/DEBIAN/control" >>Packages
        dpkg-deb -Znone --build "$name"
        printf 'Filename: ./%s\nSize: %s\nSHA256: %.64s\n\n' \
            "$name.deb" "$(stat -c %s "$name.deb")" "$(sha256sum "$name.deb")" >>Packages
        rm -r "$name"
    done
}
pack "$new" /var/srv/new
pack "$old" /usr/bin
dpkg --install kubeadm.deb kubelet.deb kubectl.deb
apt-mark hold kubeadm kubelet kubectl
rm -f /etc/apt/sources.list /etc/apt/sources.list.d/*
echo "deb [trusted=yes] file:$repository/ /" >/etc/apt/sources.list.d/kubernetes.list
