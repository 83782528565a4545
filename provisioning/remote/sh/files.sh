# Prints each file as a section, and skips missing files. Changes nothing.
# Needs: mark files (one per line); optionally are_patterns.
IFS='
'
[ -n "${are_patterns:-}" ] || set -f
for file in $files; do
    # A link to /dev/null is how systemd masks a file of the same name elsewhere.
    if [ -f "$file" ] || [ "$file" -ef /dev/null ]; then
        printf '\n%s file %s\n' "$mark" "$file"
        cat "$file"
    fi
done
