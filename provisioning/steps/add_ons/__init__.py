"""Installing, upgrading, comparing and removing a cluster's add-ons, as Helm releases."""
