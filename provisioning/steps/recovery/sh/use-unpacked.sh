# Needs: data_dir (which has no data yet) folder.
mv --no-target-directory "$folder/member" "$data_dir/member"
rm -rf --one-file-system "$folder"
sync -f "$data_dir"
