# Prints each program's checksum and version, and whether containerd runs from a replaced file. Only reads.
# Needs: mark programs containerd.
for program in $programs; do
    printf '\n%s checksum %s\n' "$mark" "$program" && sha256sum "$program"
    printf '\n%s version %s\n' "$mark" "$program" && "$program" --version 2>&1 || true
done
pid=$(systemctl show --property MainPID --value containerd)
[ "$pid" = 0 ] || [ "/proc/$pid/exe" -ef "$containerd" ] || printf '\n%s replaced\n' "$mark"
