# Needs: upload sha256 path.
if ! echo "$sha256  $upload" | sha256sum --check --status; then
    rm -f "$upload"
    echo "error: the copy of ${path##*/} on the host does not match its checksum, and was deleted" >&2
    exit 1
fi
draft=${path%/*}/.nodeyard-draft
install -D -m 755 "$upload" "$draft" || { rm -f "$draft" && exit 1; }
sync "$draft"
mv "$draft" "$path"
! command -v restorecon >/dev/null || restorecon "${path%/*}" "$path" # gives them their SELinux labels
rm "$upload"
echo "Installed $path ($sha256)"
