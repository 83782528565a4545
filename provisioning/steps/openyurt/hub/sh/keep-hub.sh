# Needs: path kept.
ln --force "$path" "$kept"
