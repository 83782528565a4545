# Makes an apt repository of packages that the host has, from their installed files. Needs: packages.
mkdir -p /var/srv/apt
cd /var/srv/apt
for name in $packages; do
    mkdir -p "$name/DEBIAN"
    dpkg-query --listfiles "$name" | tar --create --no-recursion --ignore-failed-read --files-from - | tar -xC "$name"
    dpkg-query --status "$name" | grep -v -e ^Status -e ^Config-Version >"$name/DEBIAN/control"
    cp "/var/lib/dpkg/info/$name.postinst" "$name/DEBIAN/postinst"
    dpkg-deb -Znone --build "$name"
    cat "$name/DEBIAN/control" >>Packages
    printf 'Filename: ./%s\nSize: %s\nSHA256: %.64s\n\n' \
        "$name.deb" "$(stat -c %s "$name.deb")" "$(sha256sum "$name.deb")" >>Packages
done
