# Prints containerd's merged configuration, and when its running process started. Only reads.
# Needs: mark program config pid.
which=dump
[ -e "$config" ] || which=default # containerd starts without its file, but cannot dump a missing one
printf '\n%s dump\n' "$mark"
if ! said=$("$program" --config "$config" config "$which" 2>/dev/null); then
    printf '\n%s error\n' "$mark"
    "$program" --config "$config" config "$which" 2>&1 >/dev/null || true
else
    printf '%s\n' "$said"
fi

# Counted back from now, because a host without a clock of its own corrects its time after the boot.
if read -r status 2>/dev/null <"/proc/$pid/stat"; then
    set -- ${status##*) }
    read -r uptime _ </proc/uptime
    printf '\n%s started\n%s %s %s\n' "$mark" "$(date +%s.%N)" "$uptime" "${20}"
fi
