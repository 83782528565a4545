# Prints each folder that cannot be written or created, because its file system is read-only. Only reads.
# Needs: folders (one per line).
printf '%s\n' "$folders" | while IFS= read -r folder; do
    nearest=$folder
    while [ ! -e "$nearest/" ]; do nearest=${nearest%/*}; done
    [ -w "$nearest/" ] || printf '%s\n' "$folder"
done
