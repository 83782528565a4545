# Defines `manage`, which runs the package manager with Nodeyard's own package lists and holds. So the host's lists
# and holds never change. Needs: manager cache preferences excluded proxy_settings seconds.
if [ -f "$proxy_settings" ]; then
    set -a
    . "$proxy_settings"
    set +a
fi
# A script that prints nothing for long counts as a lost connection.
while sleep 5; do echo; done >&2 &
trap "kill $!" EXIT
mkdir -p "$cache/lists/partial"
exec 8>"$cache/lock"
flock --wait "$seconds" 8 || { echo "error: another run is still using $cache" >&2 && exit 1; }

if [ "$manager" = apt-get ]; then
    { printf %s "$preferences" && cat /etc/apt/preferences 2>/dev/null || true; } >"$cache/preferences"
    cat >"$cache/apt.conf" <<END
#clear APT::Update;
APT::Update::Error-Mode any;
Acquire::Languages none;
Acquire::Retries 1;
Dir::State::Lists "$cache/lists";
Dir::Etc::Preferences "$cache/preferences";
Dir::Cache::pkgcache "$cache/pkgcache.bin";
Dir::Cache::srcpkgcache "$cache/srcpkgcache.bin";
END
    manage() { ${limit:-} apt-get --config-file "$cache/apt.conf" --quiet "$@" 8>&-; }
else
    manage() {
        ${limit:-} "$manager" --setopt="cachedir=$cache" --setopt='*.skip_if_unavailable=False' \
            --setopt=obsoletes=False --setopt="*.metadata_expire=${expire:--1}" --exclude="$excluded" "$@" 8>&-
    }
fi
