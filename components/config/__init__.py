"""What all topologies share in reading and validating settings."""
