"""A site's own scripts as steps, and the places in a workflow where they run."""
