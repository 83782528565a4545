# Everything that checks ask about a host, in sections. Only reads.
# Needs: mark files certificates paths programs units.
set +e
section() { printf '\n%s %s\n' "$mark" "$*"; }
exec 2>/dev/null

section system
uname -n -m -r
date +%s
nproc

for file in $files; do
    [ ! -f "$file" ] || { section file "$file" && cat "$file"; }
done

# Without the private keys that share these files.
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
section version kubeadm
kubeadm version -o short
section version kubelet
kubelet --version

section units
systemctl show $units --property Id,LoadState,ActiveState,UnitFileState \
    --property MainPID,ExecMainStartTimestamp,NRestarts,EnvironmentFiles

section kubelet
tr '\0' '\n' <"/proc/$(systemctl show --property MainPID --value kubelet)/cmdline"

section kubelet-folder
realpath -m /var/lib/kubelet

section addresses
head -c 500000 /proc/net/fib_trie
section sockets
head -q -n 300 /proc/net/tcp /proc/net/tcp6  # those that listen come first
exit 0
