# Prints files in sections; those that are missing are left out. Only reads.
# Needs: mark files (one on each line).
printf '%s\n' "$files" | while IFS= read -r file; do
    [ ! -f "$file" ] || { printf '\n%s file %s\n' "$mark" "$file" && cat "$file"; }
done
