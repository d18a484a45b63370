#!/lab/sh
# `kubeadm upgrade` runs `pause -v` as a Job and waits for it to complete.
[ "$1" = -v ] || exec /lab/sleep 2147483647
