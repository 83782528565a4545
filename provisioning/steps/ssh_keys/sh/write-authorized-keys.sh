# Replaces a file in one move, unless it has changed since it was read. Needs: path before after.
path=$(realpath "$path")
if ! printf %s "$before" | cmp -s - "$path"; then
    echo "error: $path has just been changed by something else" >&2
    exit 1
fi
draft=$(mktemp "$path.XXXXXX")
if ! { cp --preserve=all "$path" "$draft" && printf %s "$after" >"$draft" && printf %s "$after" | cmp - "$draft" &&
    sync "$draft" && mv "$draft" "$path"; }; then
    rm -f "$draft"
    exit 1
fi
sync "${path%/*}"
echo "Wrote $path"
