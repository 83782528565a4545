# Prints the program's name, unless the running containerd would find it. Only reads.
# Needs: program.
pid=$(systemctl show --property MainPID --value containerd)
its_path=$(tr '\0' '\n' <"/proc/$pid/environ" | sed -n 's/^PATH=//p')
(PATH=${its_path:-$PATH} && command -v "$program" >/dev/null) || echo "$program"
