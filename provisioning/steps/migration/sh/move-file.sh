# Needs: source target.
[ ! -f "$source" ] || mv --verbose --no-target-directory "$source" "$target"
