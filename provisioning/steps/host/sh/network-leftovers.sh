# Prints the host's interfaces with their ports, its routes, and the names of its chains. Only reads.
# Needs: mark folders.
section() { printf '\n%s %s\n' "$mark" "$*"; }
exec 2>/dev/null
set +e
section links
for link in /sys/class/net/*; do echo "${link##*/}" $(ls "$link/brif"); done
section routes
ip -4 route show
ip -6 route show
section chains
for tool in iptables-nft ip6tables-nft iptables-legacy ip6tables-legacy; do "$tool-save" | grep '^:'; done
section tables
nft list tables
section folders
ls -d $folders
exit 0
