# Prints the label that the kubelet has or will get, and the label of its folder. Only reads.
# Needs: kubelet folder.
stat -c %C "$kubelet" 2>/dev/null || matchpathcon -n "$kubelet" 2>/dev/null || true
stat -c %C "$folder" 2>/dev/null || true
