# Prints CRI-O's merged configuration, in which the defaults are comments. Only reads.
crio config 2>/dev/null || true
