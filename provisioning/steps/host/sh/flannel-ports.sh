# Prints the UDP port of each of Flannel's VXLAN interfaces. Only reads.
ip -details -oneline link show type vxlan 2>/dev/null | sed -n 's/^[0-9]*: flannel.* dstport \([0-9]*\) .*/\1/p'
