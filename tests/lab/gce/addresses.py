"""Where things are in the lab. None of these addresses exists outside its namespaces."""

from ipaddress import IPv4Network

OPERATOR = "203.0.113.10"
GOOGLE_APIS = "198.51.100.1"
DOWNLOADS = "198.51.100.2"
METADATA = "198.51.100.254"  # also the VMs' resolver
PUBLIC = IPv4Network("198.18.0.0/16")
UPLINKS = IPv4Network("198.19.0.0/16")

# Sources that firewall rules must admit. Each is an address of a VPC's router.
IAP = "35.235.240.1"
HEALTH_CHECKERS = {"INTERNAL": "35.191.0.1", "EXTERNAL": "209.85.152.1"}
