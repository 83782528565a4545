# Succeeds if the kernel has the module, or could load it. Only reads.
# Needs: module.
[ -d "/sys/module/$module" ] && exit 0
if [ -d "/lib/modules/$(uname -r)" ]; then
    # Hardening guides disable a module with a line such as `install NAME /bin/true`.
    actions=$(modprobe --dry-run --verbose "$module")
    case $actions in *install*/true* | *install*/false*) exit 1 ;; esac
elif [ "$module" = dummy ]; then
    # Without a folder of modules, only a trial can tell. Its network namespace ends with the command.
    ! command -v ip >/dev/null || unshare --net ip link add trial type dummy
else
    exit 1
fi
