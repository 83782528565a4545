# Needs: path seconds. Does nothing if seconds is empty.
[ -z "$seconds" ] || touch -d "@$seconds" "$path"
