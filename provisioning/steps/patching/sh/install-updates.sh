# Installs the updates that the holds allow. Runs after package-manager.sh. Needs: packages (for dnf).
kill $! && trap - EXIT
if [ "$manager" = apt-get ]; then
    export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
    dpkg --force-confdef --force-confold --configure --pending
    manage --yes --with-new-pkgs --option "DPkg::Lock::Timeout=$seconds" \
        --option Dpkg::Options::=--force-confdef --option Dpkg::Options::=--force-confold upgrade
else
    manage --assumeyes --setopt=install_weak_deps=False upgrade $packages
fi
