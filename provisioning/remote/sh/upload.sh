# Writes standard input into an upload from an offset, and prints how much of it is there. Follows fence.sh.
# Needs: sha256 offset.
exec 9>&-
upload=$root/uploads/$sha256
# A cut connection only ends the input. A failure means a full disk, and half a file must not keep it full.
dd of="$upload" bs=1M seek="$offset" oflag=seek_bytes conv=notrunc status=none || { rm -f "$upload" && exit 1; }
stat -c %s "$upload"
