"""What Nodeyard knows of the add-ons that it has installed."""
