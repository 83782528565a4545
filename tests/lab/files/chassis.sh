# OpenIPMI's simulator calls this with a server's folder, and `get ITEM...` or `set ITEM VALUE...`.
cd "$1"
verb=$2
shift 2
case $verb in
get) for item; do echo "$item:$(cat "$item")"; done ;;
set) while [ $# -gt 1 ]; do echo "$2" >"$1"; shift 2; done ;;
esac
