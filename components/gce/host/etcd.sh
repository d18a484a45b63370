# shellcheck shell=bash
# etcd's disk and membership. A blank member founds a cluster only if the bucket says that none was
# ever founded; otherwise it joins. So no loss of disks or peers can start a second, empty cluster.

DEVICE=/dev/disk/by-id/google-etcd
DISK=/var/lib/kubeup-etcd
DATA=$DISK/data # a folder of its own, away from lost+found

has_data() { compgen -G "$DATA/member/wal/*.wal" > /dev/null; }

format_if_blank() {
  blkid --probe "$DEVICE" > /dev/null && return
  if [ "$(recall "$STATE/formatting")" != "$DISK_ID" ]; then
    cmp --silent --bytes 4MiB "$DEVICE" /dev/zero ||
      fatal "the etcd disk has no filesystem but is not blank, so it was left alone; repair or delete it"
    remember "$STATE/formatting" "$DISK_ID"
  fi
  mkfs.ext4 -q -m 0 -E nodiscard "$DEVICE"
  rm "$STATE/formatting"
}

mount_disk() {
  if mountpoint --quiet "$DISK" && [ "$(recall "$RUN/mounted")" != "$DISK_ID" ]; then
    stop_control_plane # its disk was swapped while it ran
    umount --lazy "$DISK"
  fi
  if ! mountpoint --quiet "$DISK"; then
    retry 60 "the etcd disk" ls "$DEVICE" > /dev/null
    format_if_blank
    remember "$RUN/mounted" "$DISK_ID"
    mkdir -p "$DISK"
    mount -t ext4 -o noatime "$DEVICE" "$DISK" || fatal "the etcd disk cannot be mounted, and was left alone"
  fi
  [ -e "$DISK/size" ] || remember "$DISK/size" "$DISK_SIZE"
  RUNNING_VERSION=$(recall "$DISK/version")
  RUNNING_VERSION=${RUNNING_VERSION:--}
}

grow_filesystem() {
  [ "$(recall "$DISK/size")" != "$DISK_SIZE" ] || return 0
  stage "growing the etcd disk's filesystem"
  resize2fs "$DEVICE"
  remember "$DISK/size" "$DISK_SIZE"
}

# Runs a tool out of etcd's image, so that the two always match.
etcd_tool() { # NAME ARGUMENTS...
  local status=0 image=$RUN/image source
  if [ ! -x "$BIN/$1" ]; then
    source=$(image_of etcd)
    if [[ $source == *:3.6.4-0 ]]; then # that one lacks etcdutl
      source=${source%:*}:3.6.5-0
      ctr -n k8s.io images pull "$source" > /dev/null || return
    fi
    mkdir -p "$image" && ctr -n k8s.io images mount "$source" "$image" > /dev/null &&
      cp "$image/usr/local/bin/$1" "$BIN/$1.part" && mv "$BIN/$1.part" "$BIN/$1" || status=$?
    ctr -n k8s.io images unmount --rm "$image" > /dev/null || true
    ((status == 0)) || return "$status"
  fi
  "$BIN/$1" "${@:2}"
}

etcdctl_at() { # ENDPOINTS ARGUMENTS...
  etcd_tool etcdctl --endpoints "$1" --cacert "$PKI/etcd/ca.crt" \
    --cert "$PKI/etcd/healthcheck-client.crt" --key "$PKI/etcd/healthcheck-client.key" "${@:2}"
}

client_urls() { grep --only-matching 'https://[0-9.]*' <<< "$MEMBERS" | sed 's/$/:2379/'; }
peer_url() { echo "https://$ADDRESS:2380"; }

# Sets PEER to another member that is part of a quorum.
find_peer() {
  for PEER in $(client_urls); do
    [ "$PEER" != "https://$ADDRESS:2379" ] && etcdctl_at "$PEER" endpoint health > /dev/null && return
  done
  echo "this master has no etcd data and no other master has a quorum; if none will, set kubeup:restore" >&2
  return 1
}

# Lines of: ID, status, name, peer URL, client URL, whether it is a learner.
member_list() { etcdctl_at "$PEER" member list | tr -d ' '; }
own_member() { member_list | awk -F, -v url="$(peer_url)" '$4 == url'; }

join_etcd() {
  local member
  stage "joining etcd"
  retry 60 "etcd" find_peer
  member=$(own_member)
  if [ -n "$(cut -d, -f5 <<< "$member")" ]; then
    # It has run before, and Raft cannot take back a member that forgot its votes.
    retry 60 "etcd to drop this master's old member" etcdctl_at "$PEER" member remove "${member%%,*}"
    member=
  fi
  remember "$DISK/learner" yes
  [ -n "$member" ] ||
    retry 60 "etcd to add this master" etcdctl_at "$PEER" member add "$NAME" --learner --peer-urls "$(peer_url)" > /dev/null
  INITIAL_CLUSTER=$(member_list | awk -F, -v url="$(peer_url)" -v name="$NAME" \
    '{ printf "%s%s=%s", comma, ($4 == url ? name : $3 == "" ? $1 : $3), $4; comma = "," }')
}

promote() {
  local member
  find_peer && member=$(own_member) && { [ "${member##*,}" = false ] || etcdctl_at "$PEER" member promote "${member%%,*}"; }
}

promote_if_learner() {
  [ -e "$DISK/learner" ] || return 0
  retry 300 "etcd to catch up" promote
  rm "$DISK/learner"
}

# The object holds a generation, and when it was written.
read_founding() {
  local status
  status=$(google --output "$RUN/founded" --write-out '%{http_code}' "$(object_url "$BUCKET" founded)?alt=media") &&
    case $status in
      200) ;;
      404) rm -f "$RUN/founded" ;;
      *) echo "status $status" >&2 && false ;;
    esac
}

# A restore founds the cluster anew, as another generation.
is_founded() {
  retry 120 "bucket $BUCKET (a 403 means a missing grant; a new one can take ten minutes)" read_founding || exit
  [ -e "$RUN/founded" ] && { [ -z "$RESTORE" ] || [[ $(< "$RUN/founded") == "$GENERATION "* ]]; }
}

record_founding() {
  [ "$(recall "$DISK/recorded")" != "$GENERATION" ] || return 0
  remember "$RUN/founded" "$GENERATION $(date +%s)"
  retry 120 "bucket $BUCKET" upload "$RUN/founded" founded
  remember "$DISK/recorded" "$GENERATION"
}

must_restore() { [ -n "$RESTORE" ] && [ "$(recall "$DISK/generation")" != "$GENERATION" ]; }

set_data_aside() {
  stop_control_plane
  rm -f "$DISK/learner"
  if has_data; then mv "$DATA" "$DISK/before-restore-$(date +%s)"; fi
  rm -rf "$DATA"
}

# Leaves the data folder, INITIAL_STATE and INITIAL_CLUSTER ready for etcd to start.
# shellcheck disable=SC2034 # master.sh reads them
prepare_etcd() {
  INITIAL_STATE=existing INITIAL_CLUSTER=$MEMBERS
  if has_data && ! must_restore; then
    :
  elif is_founded; then
    set_data_aside
    join_etcd
  elif [ -n "$RESTORE" ]; then
    unpack_snapshot "$DISK/restored"
    set_data_aside
    mv "$DISK/restored" "$DATA"
  else
    INITIAL_STATE=new
  fi
  remember "$DISK/generation" "$GENERATION"
}
