# Prints the files from which sshd takes a user's keys, in sshd's order. Only reads. Needs: mark user.
entry=$(getent passwd "$user")
home=$(echo "$entry" | cut -d : -f 6) uid=$(echo "$entry" | cut -d : -f 3)
# Only root can ask sshd.
patterns=$(sshd -T -C "user=$user,host=nodeyard,addr=0.0.0.0" 2>/dev/null | sed -n 's/^authorizedkeysfile //p')
set -f
for pattern in ${patterns:-.ssh/authorized_keys .ssh/authorized_keys2}; do
    path=
    while [ -n "$pattern" ]; do
        case $pattern in
        %h*) path=$path$home pattern=${pattern#??} ;;
        %u*) path=$path$user pattern=${pattern#??} ;;
        %U*) path=$path$uid pattern=${pattern#??} ;;
        %%*) path=$path% pattern=${pattern#??} ;;
        *) path=$path${pattern%"${pattern#?}"} pattern=${pattern#?} ;;
        esac
    done
    case $path in /*) ;; *) path=$home/$path ;; esac
    [ ! -f "$path" ] || { printf '\n%s file %s\n' "$mark" "$path" && cat "$path"; }
done
