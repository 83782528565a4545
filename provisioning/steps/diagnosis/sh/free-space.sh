# Prints the free KiB, the free and total inodes, and the mount point of each folder. Only reads.
# Needs: folders (one per line).
printf '%s\n' "$folders" | xargs -d '\n' df --output=avail,iavail,itotal,target 2>/dev/null || true
