# shellcheck shell=bash
# etcd snapshots in the cluster's bucket: snapshots/TIME-REASON-KEYS.db, where KEYS names the cluster's keys.

upload() { # FILE NAME
  google --fail --output /dev/null --request POST --upload-file "$1" --header 'Content-Type: application/octet-stream' \
    "https://storage.googleapis.com/upload/storage/v1/b/$BUCKET/o?uploadType=media&name=${2//\//%2F}"
}

store_snapshot() { # FILE REASON
  local name
  name=snapshots/$(date -u +%Y%m%dT%H%M%SZ)-$2-$KEYS_ID.db
  retry 120 "bucket $BUCKET" upload "$1" "$name"
  say "saved gs://$BUCKET/$name"
}

save_from() { # ENDPOINT
  etcdctl_at "$1" endpoint health &> /dev/null && etcdctl_at "$1" snapshot save "$STATE/snapshot.db" &> /dev/null
}

take_snapshot() { # REASON
  local url
  for url in "https://$ADDRESS:2379" $(client_urls); do
    save_from "$url" || continue
    store_snapshot "$STATE/snapshot.db" "$1"
    rm "$STATE/snapshot.db"
    return
  done
  if listening 2379 || ! has_data; then
    say "no healthy etcd member to take a snapshot from"
    return 1
  fi
  store_snapshot "$DATA/member/snap/db" "$1-offline" # a stopped member's file is consistent
}

prune_snapshots() {
  local name names
  names=$(google --fail "https://storage.googleapis.com/storage/v1/b/$BUCKET/o?prefix=snapshots%2F" |
    jq --raw-output --argjson keep "$KEEP_SNAPSHOTS" '[.items[]?.name | select(contains("-scheduled-"))] | sort | .[:-$keep][]')
  for name in $names; do google --fail --request DELETE "$(object_url "$BUCKET" "$name")"; done
}

# The leader takes them, so three masters take one between them.
snapshot_if_due() {
  [ -e "$DISK/last-snapshot" ] || touch "$DISK/last-snapshot"
  ((SNAPSHOT_SECONDS > 0 && $(date +%s) - $(stat -c %Y "$DISK/last-snapshot") >= SNAPSHOT_SECONDS)) || return 0
  curl --silent --max-time 10 http://127.0.0.1:2381/metrics | grep '^etcd_server_is_leader 1' > /dev/null || return 0
  stage "taking a snapshot"
  take_snapshot scheduled
  touch "$DISK/last-snapshot"
  prune_snapshots
}

# A revision above any that the cluster has used makes controllers and kubelets drop their caches.
# Masters that disagreed on it would hold different data, so it comes from the bucket, not from their clocks.
revision_jump() { # TOOL
  local founded revision jump
  founded=$(recall "$RUN/founded")
  revision=$(etcd_tool "$1" snapshot status "$STATE/snapshot.db" --write-out json | jq --exit-status .revision) || return
  jump=$(((${founded#* } + 0 - 1700000000) * 10 ** 7 - revision))
  echo $((jump > 10 ** 9 ? jump : 10 ** 9))
}

# shellcheck disable=SC2153 # load_settings sets NAME
unpack_snapshot() { # FOLDER
  local path=${RESTORE#gs://} tool=etcdutl options=() jump
  stage "restoring $RESTORE"
  retry 120 "$RESTORE" google --fail --output "$STATE/snapshot.db" "$(object_url "${path%%/*}" "${path#*/}")?alt=media"
  [[ $(image_of etcd) != *:3.5.* ]] || tool=etcdctl # 3.5's image has no etcdutl
  [[ $RESTORE != *-offline-* ]] || options=(--skip-hash-check)
  rm -rf "$1"
  if ! jump=$(revision_jump "$tool") ||
    ! etcd_tool "$tool" snapshot restore "$STATE/snapshot.db" "${options[@]}" --data-dir "$1" --name "$NAME" \
      --initial-cluster "$MEMBERS" --initial-cluster-token "$GENERATION-$jump" \
      --initial-advertise-peer-urls "$(peer_url)" --bump-revision "$jump" --mark-compacted; then
    fatal "$RESTORE cannot be restored, and this master's data was left alone; choose another snapshot"
  fi
  rm "$STATE/snapshot.db"
}
