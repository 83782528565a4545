#!/bin/sh
# Usage: supervise.sh RUNC_ROOT HOST_FOLDER CONTAINER COMMAND...
# Runs a host. running.lock is held until runc has cleaned up, so that a power cycle can wait for that.
flock --close "$2/running.lock" runc --root "$1" run --bundle "$2" "$3"
# A reboot ends the host's first process with SIGHUP. COMMAND powers it on again.
[ $? = 129 ] || exit 0
shift 3
exec "$@"
