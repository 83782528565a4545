# Prints the IPv6 settings and routes. Only reads.
# Needs: mark.
cd /proc/sys/net/ipv6/conf 2>/dev/null || exit 0
printf '\n%s settings\n' "$mark"
grep -H . all/forwarding default/forwarding */accept_ra
printf '\n%s routes\n' "$mark"
cat /proc/net/ipv6_route
