# Replaces or removes a file atomically, unless it has changed since it was read.
# Needs: path content remove sha256_seen (empty if there was no file).
sha256_now=
[ ! -e "$path" ] || sha256_now=$(sha256sum <"$path")
if [ "${sha256_now%% *}" != "$sha256_seen" ]; then
    echo "error: $path changed just after it was read, so it was left alone" >&2
    exit 1
fi

if [ "$remove" = True ]; then
    rm -f "$path"
    case $path in
    *.service.d/* | */certs.d/* | /etc/nodeyard/* | /var/lib/openyurt/*) rmdir "${path%/*}" 2>/dev/null || true ;;
    esac
    echo "Removed $path"
else
    path=$(realpath -m "$path")
    draft=${path%/*}/.nodeyard-draft
    mkdir -p "${path%/*}"
    rm -f "$draft"
    [ ! -e "$path" ] || cp -a "$path" "$draft" # keeps the owner, the mode and the SELinux label
    case $path in /etc/nodeyard/*) install -m 600 /dev/null "$draft" ;; esac # readable only by root
    case $path in */manifests/kube-* | */manifests/etcd.yaml) [ -e "$draft" ] || install -m 600 /dev/null "$draft" ;; esac
    printf %s "$content" | cat >"$draft" || { rm -f "$draft" && exit 1; }
    case $path in *.sh) chmod u+x "$draft" ;; esac
    sync "$draft"
    mv "$draft" "$path"
    # A new file gets the SELinux label of its folder, which may be new as well.
    [ -n "$sha256_seen" ] || ! command -v restorecon >/dev/null || restorecon "${path%/*}" "$path"
    echo "Wrote $path"
fi
