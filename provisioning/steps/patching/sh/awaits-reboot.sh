# Prints what has been updated since the boot, and takes effect only after a reboot. Only reads.
set +e
exec 2>/dev/null
[ ! -e /run/reboot-required ] || cat /run/reboot-required.pkgs || echo /run/reboot-required
# From the uptime, because the clock may have been set since the boot.
read -r uptime _ </proc/uptime
ticks=$(cut -d ' ' -f 22 /proc/1/stat)
boot=$(($(date +%s) - ${uptime%.*} + ticks / $(getconf CLK_TCK)))
# Debian writes /run/reboot-required only if unattended-upgrades is installed.
if cd /var/lib/dpkg/info; then
    find linux-image-*.list *-microcode.list libc6.list libc6:*.list systemd.list dbus.list \
        -newermt "@$boot" ! -newermt now | cut -d : -f 1 | while read -r name; do echo "${name%.list}"; done
fi
rpm --query --queryformat '%{INSTALLTIME} %{NAME}\n' kernel kernel-core glibc systemd dbus linux-firmware microcode_ctl |
    while read -r time name; do [ "$time" -gt "$boot" ] && echo "$name"; done
exit 0
