# Prints when each file was last written. Only reads.
# Needs: files (one per line).
printf '%s\n' "$files" | xargs -d '\n' stat -L -c '%.9Y %n' 2>/dev/null || true
