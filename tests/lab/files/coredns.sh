#!/bin/sh
# The real CoreDNS. The lab has no name server to forward to, and this release has no `disable` for its cache.
sed -e '/^ *forward .*{/,/}/d' -e '/^ *\(loop\|reload\|disable .*\)$/d' "$2" | /usr/local/bin/coredns -conf stdin
