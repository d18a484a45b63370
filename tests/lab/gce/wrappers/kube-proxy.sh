#!/lab/sh
# A privileged pod gets a writable /sys and /proc/sys, through which kube-proxy would resize the
# whole machine's conntrack table. Lock both, and tell it not to try.
set -e
/lab/mount -o remount,bind,ro /sys
for folder in /proc/sys/fs /proc/sys/kernel /proc/sys/vm; do
  /lab/mount -o bind $folder $folder
  /lab/mount -o remount,bind,ro $folder
done
/lab/sed 's/maxPerCore:.*/maxPerCore: 0/' /var/lib/kube-proxy/config.conf > /dev/shm/config.conf
exec /opt/kube-proxy "$@" --config=/dev/shm/config.conf
