# Prints firewalld's zones and active policies. Only reads.
# Needs: mark.
printf '\n%s zones\n' "$mark"
timeout 15 firewall-cmd --list-all-zones 2>/dev/null || exit 0 # Debian's SELinux policy denies it
printf '\n%s policies\n' "$mark"
firewall-cmd --get-active-policies 2>/dev/null || true # before firewalld 0.9 there are none
