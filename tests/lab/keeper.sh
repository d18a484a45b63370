#!/bin/bash
# Holds a lab's namespaces open until its standard input closes, then removes what is left.
# The lab's owner holds the other end, so this also happens when the owner is killed.
set -euo pipefail
action=$1 lab=$2

hold() { # PID 1 of the lab: when it exits, the kernel ends every process and mount in there
  local outer_pid resolver cgroup
  read -r outer_pid _ < /proc/self/stat
  mount -t proc proc /proc
  mount -t tmpfs -o mode=755 tmpfs /run # private `ip netns` names, and none of the machine's daemons
  resolver=$(readlink -m /etc/resolv.conf)
  [[ $resolver != /run/* ]] || install -D /dev/null "$resolver"
  for file in hosts resolv.conf; do mount --bind "$lab/etc/$file" "/etc/$file"; done
  ip link set lo up
  echo "$outer_pid"
  read -r _ || true
  [[ ! -e $lab/cgroups ]] || while read -r cgroup; do # on v1, a frozen process would never end
    find "$cgroup" -name freezer.state -exec tee {} + <<< THAWED > /dev/null 2>&1 || true
  done < "$lab/cgroups"
}

clean() {
  local cgroup
  [[ ! -e $lab/cgroups ]] || while read -r cgroup; do
    for _ in {1..100}; do # busy until its last process is reaped
      [[ -d $cgroup ]] || break
      find "$cgroup" -depth -type d -exec rmdir {} + 2> /dev/null || sleep 0.1
    done
  done < "$lab/cgroups"
  rm -rf --one-file-system "$lab"
}

case $action in
  keep)
    trap '' HUP INT TERM PIPE
    unshare --net --mount --pid --fork --kill-child bash "$0" hold "$lab" || true
    clean
    ;;
  hold) hold ;;
  clean) clean ;;
esac
