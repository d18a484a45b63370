#!/bin/bash
# Boots one host. host.py passes its settings in the environment, and the words that confine it as arguments.
# shellcheck disable=SC2153
set -euo pipefail

power_on() {
  local cgroup
  while read -r cgroup; do echo 0 > "$cgroup/cgroup.procs"; done <<< "$CGROUPS"
  exec nsenter --net="/run/netns/$NETNS" unshare --mount --uts --ipc --cgroup --pid --fork --kill-child \
    bash "$0" boot "$@"
}

boot() { # PID 1 of the new namespaces: every mount here vanishes with them
  local lab_pid
  [[ $$ == 1 ]]
  read -r lab_pid _ < /proc/self/stat
  mount_disk
  echo "$NAME" | tee etc/hostname > /proc/sys/kernel/hostname
  printf '%s\n' '127.0.0.1 localhost' "$ADDRESS $NAME" "$METADATA metadata.google.internal" > etc/hosts
  mount -t tmpfs -o mode=755 tmpfs run
  mount_dev
  mount_proc
  mount_sys
  mkdir -p .old
  pivot_root . .old
  hash -r
  umount --lazy /.old
  mount --make-rshared / # systemd skips this in a container, and kubelet needs it
  echo "$lab_pid"
  exec env -i container=lab "$@" /lib/systemd/systemd --show-status=no > /dev/null 2>&1
}

mount_disk() {
  rm -rf "$DISK/work"
  mkdir -p "$DISK"/{upper,work,root}
  if [[ ! -d $DISK/var ]]; then
    cp -aT "$DEBIAN/var" "$DISK/var.new"
    mv "$DISK/var.new" "$DISK/var"
  fi
  mount -t overlay -o "volatile,lowerdir=$LAYER:$DEBIAN,upperdir=$DISK/upper,workdir=$DISK/work" overlay "$DISK/root"
  cd "$DISK/root"
  mount --bind "$DISK/var" var # containerd's overlays cannot sit on an overlay
}

mount_dev() {
  mount -t tmpfs -o mode=755 tmpfs dev
  cp -a /dev/{null,zero,full,random,urandom,tty} dev/
  mkdir dev/pts dev/shm
  mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
  ln -s pts/ptmx dev/ptmx
  ln -s null dev/kmsg # kubelet opens it
  ln -s console dev/ttyS0
  : > dev/console
  mount --bind "$CONSOLE" dev/console
  attach .
}

attach() { # ROOT: shows the data disks as udev does
  local entry node letters=({b..z}) count=0
  mkdir -p "$1/dev/disk/by-id"
  rm -f "$1"/dev/sd? "$1"/dev/disk/by-id/*
  for entry in $DEVICES; do
    node=sd${letters[count++]}
    cp -a "${entry#*=}" "$1/dev/$node"
    ln -s "../../$node" "$1/dev/disk/by-id/google-${entry%=*}"
  done
}

shadow() { # FILE: hides it behind a private copy of standard input
  cat > "run/lab/${1//\//_}"
  mount --bind "run/lab/${1//\//_}" "$1"
}

mount_proc() {
  local setting
  mkdir run/lab
  mount -t proc proc proc
  mount --bind proc/sys proc/sys
  mount --bind proc/sys/net proc/sys/net # belongs to the namespace, so it stays writable
  mount -o remount,bind,ro proc/sys
  # kubelet exits unless it finds, or can write, these machine-wide values.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000 \
    fs/inotify/max_user_instances=128 fs/inotify/max_user_watches=8192; do
    shadow "proc/sys/${setting%=*}" <<< "${setting#*=}"
  done
  shadow proc/sys/kernel/random/boot_id < /proc/sys/kernel/random/uuid
  [[ ! -e proc/swaps ]] || head -n 1 /proc/swaps | shadow proc/swaps # so `swapoff -a` finds none
  [[ ! -e proc/sysrq-trigger ]] || shadow proc/sysrq-trigger < /dev/null
}

mount_sys() {
  local controller
  mount -t sysfs sysfs sys
  mount -o remount,bind,ro sys
  if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
    mount -t cgroup2 cgroup2 sys/fs/cgroup
    return
  fi
  # systemd mounts every controller listed here, which would create machine-wide hierarchies.
  awk '$2 != 0' /proc/cgroups | shadow proc/cgroups
  mount -t tmpfs -o mode=755 tmpfs sys/fs/cgroup
  while IFS=: read -r _ controller _; do
    if [[ -n $controller ]]; then
      mount --mkdir -t cgroup -o "$controller" cgroup "sys/fs/cgroup/${controller#name=}"
    else
      mount --mkdir -t cgroup2 cgroup2 sys/fs/cgroup/unified
    fi
  done < /proc/self/cgroup
  mount -o remount,ro sys/fs/cgroup
}

case $1 in
  power-on) power_on "${@:2}" ;;
  boot) boot "${@:2}" ;;
  attach) attach "$2" ;;
esac
