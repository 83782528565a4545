# Prints the device of each folder, or of its parent if it does not exist yet. Only reads.
# Needs: folders (one per line).
printf '%s\n' "$folders" | while IFS= read -r folder; do
    stat --dereference --format=%d "$folder" 2>/dev/null || stat --dereference --format=%d "${folder%/*}"
done
