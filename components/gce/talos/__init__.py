"""`os: talos`: Talos on the same network, balancers and groups."""

TALOS_PORT = 50000
