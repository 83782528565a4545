# Prints all facts about a host, in sections. Only reads.
# Needs: mark files certificates paths programs units k3s_data k3s_settings; optionally known_stamps.
set +e
section() { printf '\n%s %s\n' "$mark" "$*"; }
exec 2>/dev/null

section system
uname -n -m -r
date +%s
nproc

# systemd is slow to search for a unit that has no file. A pattern matches such a unit only if it is in memory.
set -- /etc/systemd/system* /run/systemd/system* /run/systemd/transient /run/systemd/generator*
unit_folders="$* /usr/local/lib/systemd/system /usr/lib/systemd/system /lib/systemd/system"
set -- kubelet.service
for unit in $units; do
    asked="$unit*"
    for folder in $unit_folders; do [ ! -e "$folder/$unit" ] || asked=$unit; done
    [ "$unit" = "$1" ] || set -- "$@" "$asked"
done
shown=$(systemctl show --all "$@" --property Names,LoadState,ActiveState,SubState,UnitFileState,DropInPaths \
    --property MainPID,ExecMainStartTimestamp,NRestarts,Environment,EnvironmentFiles,ExecStart)
section units
printf '%s\n' "$shown"

# Packages put the kubelet's drop-ins in several places, and older OpenYurt tools left a .bk copy next to them.
kubelet_pid=
set -f
for word in $shown; do
    word=${word#DropInPaths=}
    case $word in
    MainPID=*) kubelet_pid=${kubelet_pid:-${word#*=}} ;; # the kubelet is shown first
    /*/kubelet.service.d/*) files="$files $word $word.bk" ;;
    esac
done
set +f

# Read every data directory that a k3s setting names. Nodeyard works out later which one is in effect.
if command -v k3s >/dev/null || [ -d /etc/rancher ]; then
    folders=$k3s_data before=
    set -f
    for word in $({ set +f && cat $k3s_settings; systemctl show --property ExecStart k3s k3s-agent; } | tr "=\"'" ' '); do
        case $before in data-dir: | --data-dir | -d | K3S_DATA_DIR) folders="$folders ${word%/}" ;; esac
        before=$word
    done
    set +f
    for folder in $folders; do
        files="$files $folder/agent/server-ca.crt $folder/agent/pod-manifests/yurt*hub.yaml"
        certificates="$certificates $folder/agent/client-kubelet.crt"
        paths="$paths $folder/agent $folder/agent/images/*"
    done
fi

# Starting a process costs more than reading a file, so one cat prints all, with its own environment between them.
section files
set --
for file in $files; do
    [ ! -f "$file" ] || { printf '%s\0' "$file" && set -- "$@" /proc/self/environ "$file"; }
done
section contents
env -i "next=$mark" cat "$@"

# Print only the certificates, not the private keys in the same files.
for file in $certificates; do
    [ -f "$file" ] || continue
    section file "$file"
    inside=
    while read -r line; do
        [ "$line" != "-----BEGIN CERTIFICATE-----" ] || inside=yes
        [ -z "$inside" ] || echo "$line"
        [ "$line" != "-----END CERTIFICATE-----" ] || inside=
    done <"$file"
done

section changed
stat -c '%.9Y %n' $files $certificates $paths

section programs
for program in $programs; do command -v "$program"; done

# Running these programs would take most of the script's time, so skip a binary whose version is known.
version() {
    path=$(command -v "$1") || return
    stamp=$(stat -c "%s.$1.%d.%i.%.9Z" "$path")
    # A link or a wrapper script stays the same when the program behind it changes.
    [ "${stamp%%.*}" -gt 10000000 ] || stamp=
    section stamp "$1"
    echo "$stamp"
    case " ${known_stamps:-} " in *" ${stamp:-none} "*) ;; *) section version "$1" && "$@" ;; esac
}
version kubeadm version -o short
version kubelet --version
version k3s --version

section kubelet
tr '\0' '\n' <"/proc/${kubelet_pid:-0}/cmdline"

for process in /proc/[0-9]*; do
    read -r name <"$process/comm" && [ "$name" = yurthub ] && [ -e "$process/exe" ] || continue
    section hub "${process#/proc/}"
    tr '\0\n' '  ' <"$process/cmdline"
    echo
    cat "$process/cgroup"
    tr '\0' '\n' <"$process/environ" | while read -r variable; do
        case $variable in NODEYARD_HUB=*) echo "$variable" ;; esac
    done
done

section kubelet-folder
realpath -m /var/lib/kubelet

section addresses
head -c 500000 /proc/net/fib_trie
section sockets
head -q -n 300 /proc/net/tcp /proc/net/tcp6  # listening sockets come first
exit 0
