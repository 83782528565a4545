# Deletes the data and the manifest of a static pod that has been stopped. Needs: data_dir standby.
sleep 2 # the kubelet may start the pod once more
[ ! -f "$data_dir/member/snap/db" ] || flock --wait 90 "$data_dir/member/snap/db" true
rm -rf --one-file-system "$data_dir/member" "$data_dir"/restore-* "$standby"
echo "Deleted the member's data in $data_dir"
