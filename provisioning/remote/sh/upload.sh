# Writes standard input into an upload from an offset, and prints how much of it is there. Follows fence.sh.
# Needs: sha256 offset.
exec 9>&-
dd of="$root/uploads/$sha256" bs=1M seek="$offset" oflag=seek_bytes conv=notrunc status=none
stat -c %s "$root/uploads/$sha256"
