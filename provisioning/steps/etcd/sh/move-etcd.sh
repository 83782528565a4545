# Follows the rewrite of the unit. The running etcd is not affected. Needs: former.
systemctl daemon-reload
rm -rf --one-file-system "$former"
