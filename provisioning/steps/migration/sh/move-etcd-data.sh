# Needs: source target (the data folders of a member that has been told to stop) pauses (in seconds).
if [ -d "$source/member" ]; then
    # etcd holds a lock on its database for as long as it runs. The kubelet may start a pod once more.
    for pause in $pauses; do
        sleep "$pause"
        flock --wait 90 "$source/member/snap/db" true || { echo "error: etcd still has $source open" >&2 && exit 1; }
    done
    [ -d "$target" ] || mkdir -p -m 700 "$target"
    # Between two mounts of one disk, mv copies. The data gets its final name only once it is whole.
    rm -rf --one-file-system "$target/member.partial"
    cp --archive --link "$source/member" "$target/member.partial" 2>/dev/null ||
        { rm -rf "$target/member.partial" && cp --archive "$source/member" "$target/member.partial"; }
    chown -R --reference="$target" "$target/member.partial" # etcd may run as another user there
    sync -f "$target"
    rm -rf --one-file-system "$target/member"
    mv --no-target-directory "$target/member.partial" "$target/member"
    mv --no-target-directory "$source/member" "$source/member.moved"
    sync -f "$target" "$source"
    echo "Moved the member's data from $source to $target"
fi
rm -rf --one-file-system "$source/member.moved"
