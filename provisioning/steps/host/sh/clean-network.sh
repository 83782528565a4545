# Needs: links routes tables (each as FAMILY:NAME) paths (one per line) chains (a pattern, or empty).
for route in $routes; do ip route flush exact "$route" 2>/dev/null || ip -6 route flush exact "$route"; done
for link in $links; do
    # Deleting one end of a veth pair deletes the other end too.
    [ ! -e "/sys/class/net/$link" ] || ip link delete "$link"
    echo "Deleted the interface $link"
done
for table in $tables; do nft delete table "${table%:*}" "${table#*:}"; done

# Turns the saved rules into commands that remove the matching chains, and the jumps to them, and no others.
without_chains() {
    awk -v chains="$chains" '
        /^\*/ { print; deletions = "" }
        /^:/ && substr($1, 2) ~ chains { print $1 " - [0:0]"; deletions = deletions "-X " substr($1, 2) "\n" }
        /^-A / && $2 !~ chains && ($(NF - 1) == "-j" || $(NF - 1) == "-g") && $NF ~ chains { sub(/^-A/, "-D"); print }
        /^COMMIT/ { print deletions "COMMIT" }'
}
for tool in ${chains:+iptables-nft ip6tables-nft iptables-legacy ip6tables-legacy}; do
    rules=$("$tool-save" 2>/dev/null) && [ -n "$rules" ] || continue
    printf '%s\n' "$rules" | without_chains | "$tool-restore" --noflush
done

printf '%s\n' "$paths" | while IFS= read -r path; do
    [ -z "$path" ] || { rm -rf --one-file-system "$path" && echo "Deleted $path"; }
done
