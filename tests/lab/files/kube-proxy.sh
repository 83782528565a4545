#!/bin/sh
# The real kube-proxy, without the settings that it would make for the whole machine's kernel.
sed -e 's/\(maxPerCore\|oomScoreAdj\): null/\1: 0/' -e 's/\(tcp[A-Za-z]*Timeout\): null/\1: 0s/' \
    /var/lib/kube-proxy/config.conf >/config.conf
exec /usr/local/bin/real/kube-proxy "$@" --config=/config.conf
