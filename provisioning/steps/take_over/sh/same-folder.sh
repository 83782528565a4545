# Prints "same" if two paths lead to one folder. Only reads.
# Needs: one other.
[ ! "$one" -ef "$other" ] || echo same
