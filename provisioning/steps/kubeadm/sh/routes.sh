# Prints the addresses that the kubelet would choose from, and the address on the way to a target. Only reads.
# Needs: mark name target.
section() { printf '\n%s %s\n' "$mark" "$1"; }
section name
timeout 3 getent ahosts "$name" || true
section default
ip -4 route show default | head -n 1
section addresses
ip -4 -oneline address show scope global
section target
ip route get "$target" || true
