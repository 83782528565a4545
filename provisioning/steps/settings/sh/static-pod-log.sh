# Prints the end of the newest log of a static pod's container. Only reads.
# Needs: program.
newest=$(ls -t /var/log/pods/kube-system_"$program"-*/"$program"/*.log 2>/dev/null | head -n 1)
[ -z "$newest" ] || tail -n 20 "$newest" | cut -d ' ' -f 4-
