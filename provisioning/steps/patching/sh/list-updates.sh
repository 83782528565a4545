# Prints the updates that are available. Changes only $cache. Runs after package-manager.sh. Needs: mark refresh.
section() { printf '\n%s %s\n' "$mark" "$*"; }
refresh_failed() {
    [ "$1" != 124 ] || echo "error: the repositories did not answer within $seconds s" >&2
    exit 1
}
limit="timeout $seconds"
if [ "$manager" = apt-get ]; then
    if [ "$refresh" = True ]; then
        # Beginning with the host's lists saves downloading them whole.
        [ -e "$cache/lists/lock" ] || find /var/lib/apt/lists -maxdepth 1 -name '*_*' -exec cp -a -t "$cache/lists" {} +
        manage update >/dev/null || refresh_failed $?
    fi
    section repositories
    manage indextargets --format '$(URI)' 'Created-By: Packages'
    section interrupted
    ls /var/lib/dpkg/updates
    dpkg-query --show --showformat '${db:Status-Status}\n' | while read -r state; do
        case $state in half-* | unpacked | triggers-*) echo "$state" ;; esac
    done
    section apt
    manage --simulate --with-new-pkgs upgrade
else
    [ "$refresh" = False ] || { (expire=0 && manage --quiet makecache >/dev/null) || refresh_failed $?; }
    section repositories
    manage --quiet repolist
    section installed
    rpm --query --all --queryformat '%{NAME}.%{ARCH} %{EVR}\n'
    section dnf
    manage --quiet check-update || [ $? = 100 ]
fi
