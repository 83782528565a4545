# Has the kubelet parse its arguments, without starting it. Only reads.
# Needs: kubelet arguments (quoted for a shell).
eval "set -- $arguments"
timeout 20 "$kubelet" --version "$@" --version 2>&1
