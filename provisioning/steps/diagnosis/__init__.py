"""Finding out why a node is NotReady or cannot start pods. Nothing here makes changes."""
