"""`nodeyard` as the API's client. Nothing here imports Django."""
