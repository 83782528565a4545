"""The workflow `recover`. It is not in `workflows/`, because its steps start runs."""
