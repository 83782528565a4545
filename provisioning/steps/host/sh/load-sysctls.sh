# Applies a file of settings whose names are written with slashes. Needs: path.
[ -f "$path" ] || exit 0
while read -r name _ value; do
    case $name in net/*) echo "$value" >"/proc/sys/$name" ;; esac
done <"$path"
