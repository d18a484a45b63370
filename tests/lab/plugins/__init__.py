"""Stand-ins for the Pulumi resource plugins."""
