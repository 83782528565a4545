"""Making sure that a worker is off, and only then freeing its pods, its volumes and its name."""
