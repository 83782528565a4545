# Needs: source path.
draft=${path%/*}/.nodeyard-draft
install -D -m 755 "$source" "$draft"
sync "$draft"
mv "$draft" "$path"
! command -v restorecon >/dev/null || restorecon "${path%/*}" "$path" # gives them their SELinux labels
echo "Copied $source to $path"
