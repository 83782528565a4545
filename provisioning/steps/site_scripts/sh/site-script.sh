# Runs a site's script, and exits with its status. Needs: text interpreter seconds proxy_settings.
if [ -f "$proxy_settings" ]; then
    set -a
    . "$proxy_settings"
    set +a
fi
folder=$(mktemp -d /run/nodeyard-script.XXXXXX)
trap 'rm -rf "$folder"' EXIT
printf %s "$text" >"$folder/script"
cd /
# A process that the script leaves behind would keep a plain pipe open, and the step would never end.
mkfifo "$folder/output"
cat "$folder/output" &
reader=$! status=0
set -f
HOME=/root timeout -k 2 "$seconds" $interpreter "$folder/script" >"$folder/output" 2>&1 || status=$?
timeout 2 tail --pid "$reader" -s 0.02 -f /dev/null || kill "$reader"
exit "$status"
