# Unpacks standard input into an upload file at an offset, and prints the file's size. Runs after fence.sh.
# Needs: sha256 offset.
exec 9>&-
upload=$root/uploads/$sha256
command -v gzip >/dev/null || { echo "error: gzip is not installed" >&2 && exit 1; }
# A dropped connection only ends the input. If dd fails, the disk is full, so delete the partial file.
gzip -dc 2>/dev/null | dd of="$upload" bs=1M seek="$offset" oflag=seek_bytes conv=notrunc status=none ||
    { rm -f "$upload" && exit 1; }
stat -c %s "$upload"
