#!/bin/bash
# Boots one test host: its own network, mounts and processes around a real sshd.
# Its /usr is this machine's below a private layer. All else, swap table and console too, is its own.
set -euo pipefail
stage=$1 dir=$2 packages=$3 address=$4 link=$5 gateway=$6

case $stage in
  network) # in a new network namespace; PID 1 is the lab's
    ip -batch - << END
link set lo up
link add eth0 up type veth peer name $link netns 1
address add $address/32 dev eth0
route add default via $gateway dev eth0 onlink
END
    nsenter --net=/proc/1/ns/net bash -c "echo 1 > /proc/sys/net/ipv4/conf/$link/forwarding
      ip link set $link up && ip route replace $address dev $link src $gateway"
    exec unshare --mount --uts --ipc --pid --fork --kill-child bash "$0" mounts "${@:2}"
    ;;
  mounts)
    read -r pid _ < /proc/self/stat
    echo "$pid" > "$dir/pid"
    mount --bind "$dir/root" "$dir/root"
    cd "$dir/root"
    mount -t overlay overlay -o "lowerdir=$packages/usr:/usr,upperdir=$dir/usr,workdir=$dir/work" usr
    mount --bind lab/local usr/local
    mount -t tmpfs -o mode=755 tmpfs run
    mount -t tmpfs -o mode=755 tmpfs dev
    cp -a /dev/{null,zero,random,urandom,tty} dev/
    mkdir run/sshd dev/pts
    mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
    ln -s pts/ptmx dev/ptmx
    ln -s /proc/self/fd dev/fd
    ln -s /lab/console dev/console
    mount -t proc -o ro proc proc
    mount --bind lab/swaps proc/swaps
    hostname "$(basename "$dir")"
    pivot_root . tmp
    hash -r
    umount --lazy /tmp
    # Without sys_admin, not even the real swapoff could reach this machine. bash reaps orphans.
    exec env -i /usr/bin/setpriv --bounding-set -sys_admin,-sys_module,-sys_time,-sys_rawio,-sys_boot,-mknod \
      /bin/bash -c '/usr/sbin/sshd -D -e; exit'
    ;;
esac
