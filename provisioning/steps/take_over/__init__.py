"""Giving a node, an etcd member and a cluster that another installer set up the usual form, in place."""
