# Prints the CNI configurations, and the plugins in each folder. Only reads.
# Needs: mark networks (a folder) folders (one per line).
for file in "$networks"/*.conf "$networks"/*.conflist "$networks"/*.json; do
    [ ! -f "$file" ] || { printf '\n%s file %s\n' "$mark" "$file" && cat "$file"; }
done
printf '%s\n' "$folders" | while IFS= read -r folder; do
    printf '\n%s folder %s\n' "$mark" "$folder"
    realpath -m "$folder"
    for plugin in "$folder"/*; do
        [ ! -x "$plugin" ] || printf '%s\n' "${plugin##*/}"
    done
done
