"""What runs in a GCE cluster from the start: cloud controller, disks, autoscaler, and manifests."""
