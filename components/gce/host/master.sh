#!/bin/bash
# A master's startup script. It runs on every boot, whenever its metadata changes, and every ten minutes.
# One path serves the first boot, upgrades and repair: kubeadm's phases write what the settings describe.
# Usage on the VM: kubeup-boot snapshot | restart
# shellcheck source-path=SCRIPTDIR
source common.sh
source machine.sh
source etcd.sh
source snapshots.sh

PKI=/etc/kubernetes/pki
MANIFESTS=/etc/kubernetes/manifests
RENEW_SECONDS=$((90 * 86400))

listening() { [ -n "$(ss --no-header --listening --tcp "sport = :$1")" ]; }
closed() { ! listening "$1"; }
phase() { kubeadm init phase "${@:2}" --config "$RUN/$1.yaml" > /dev/null; } # local|shared PHASE...

api() { # PATH [CURL OPTIONS]
  curl --fail --silent --show-error --max-time 5 --output /dev/null --cacert "$PKI/ca.crt" \
    --cert /var/lib/kubelet/pki/kubelet-client-current.pem "${@:2}" "https://$ADDRESS:6443$1"
}

api_ready() { curl --fail --silent --show-error --max-time 5 --output /dev/null --cacert "$PKI/ca.crt" "https://$ADDRESS:6443/readyz"; }

install_keys() {
  local file content
  [ "$(recall "$STATE/keys")" != "$KEYS_ID" ] || return 0
  read_secret "$KEYS_SECRET" "$RUN/keys"
  install -d -m 700 "$PKI" "$PKI/etcd"
  while read -r file content; do (umask 077 && base64 --decode <<< "$content" > "$PKI/$file"); done < "$RUN/keys"
  rm "$RUN/keys"
  sync --file-system "$PKI"
  remember "$STATE/keys" "$KEYS_ID"
}

# `local` points this master's components at its own API server. `shared` is what the cluster records.
write_local_config() {
  # shellcheck disable=SC2016 # jq's variables
  kubeadm_config '.[1] |= (del(.controlPlaneEndpoint) | .etcd.local.extraArgs += [
      {name: "initial-cluster", value: $cluster}, {name: "initial-cluster-state", value: $state}])' \
    --arg cluster "${INITIAL_CLUSTER:-$MEMBERS}" --arg state "${INITIAL_STATE:-existing}" > "$RUN/local.yaml"
}

# The API server goes first, so that it has etcd while it hands its clients over.
stop_control_plane() {
  rm -rf "$STATE/applied" "$STATE/manifests"
  if listening 6443 || listening 2380; then systemctl start kubelet; fi
  rm -f "$MANIFESTS"/kube-*.yaml
  retry 120 "the API server to stop" closed 6443
  rm -f "$MANIFESTS/etcd.yaml"
  retry 120 "etcd to stop" closed 2380
  if systemctl is-active --quiet kubelet; then systemctl stop kubelet; fi
}

refuse_version_jump() {
  [ "$RUNNING_VERSION" != - ] && ! must_restore || return 0
  local old=${RUNNING_VERSION#*.} new=${VERSION#*.}
  case $((${new%.*} - ${old%.*})) in
    0 | 1) ;;
    *) fatal "this master runs $RUNNING_VERSION and cannot go to $VERSION; go up one minor version at a time" ;;
  esac
}

# Pulumi's gate has checked this too, but perhaps in an earlier, interrupted run.
wait_for_spare_member() {
  if [[ $MEMBERS == *,* ]] && ! must_restore && api_ready 2> /dev/null; then
    retry 60 "every etcd member to be healthy" etcdctl_at "https://$ADDRESS:2379" endpoint health --cluster > /dev/null
  fi
}

rebuild_control_plane() {
  local self_signed=("$PKI"/{apiserver*,front-proxy-client.*} "$PKI"/etcd/{server,peer,healthcheck-client}.*)
  if [ "$INDEX" = 0 ] && [ "$RUNNING_VERSION" != - ] && [ "$RUNNING_VERSION" != "$VERSION" ]; then
    stage "taking a snapshot before the upgrade"
    [ -e "$PKI/etcd/healthcheck-client.crt" ] || PATH=$BIN:$PATH phase local certs all
    take_snapshot upgrade
  fi
  wait_for_spare_member
  stop_control_plane
  rm -f "${self_signed[@]}" /etc/kubernetes/*.conf
}

write_control_plane() {
  write_local_config
  phase local kubeconfig all
  remember "$DISK/version" "$VERSION"
  RUNNING_VERSION=$VERSION
  phase local etcd local
  phase local control-plane all
  phase local kubelet-start
  rm -rf "$STATE/manifests.new"
  cp -r "$MANIFESTS" "$STATE/manifests.new"
  sync --file-system "$STATE"
  mv "$STATE/manifests.new" "$STATE/manifests"
  remember "$STATE/control-plane" "$CONTROL_PLANE"
}

# Any write to a manifest restarts its pod, so a running control plane is only repaired, from copies.
repair_control_plane() {
  local copy
  for copy in "$STATE/manifests"/{kube-*,etcd}.yaml; do
    cmp --silent "$copy" "$MANIFESTS/${copy##*/}" || cp "$copy" "$MANIFESTS/"
  done
  systemctl start kubelet
}

start_control_plane() {
  stage "starting the control plane"
  if [ -d "$STATE/manifests" ]; then repair_control_plane; else write_control_plane; fi
  promote_if_learner
  retry 300 "the API server (it needs most masters up, and tcp 2380 open between them)" api_ready
}

# The last master does this: it is upgraded last, so kube-proxy is never newer than an API server.
publish_cluster() {
  stage "publishing the cluster's configuration"
  read_secret "$JOIN_SECRET" "$RUN/join.json"
  # shellcheck disable=SC2016 # jq's variables
  kubeadm_config '.[0].bootstrapTokens = [{token: $join[0].token, ttl: "0s", description: "kubeup"}]' \
    --slurpfile join "$RUN/join.json" > "$RUN/shared.yaml"
  # Nodes learn the API's address from this file's.
  sed -i "s|server: https://.*|server: https://$ENDPOINT|" /etc/kubernetes/{admin,super-admin}.conf
  retry 120 "the API at $ENDPOINT" phase shared upload-config all
  retry 120 "the join token" phase shared bootstrap-token --skip-token-print
  retry 120 "kube-proxy and CoreDNS" phase shared addon all
  sed -i "s|server: https://.*|server: https://$ADDRESS:6443|" /etc/kubernetes/{admin,super-admin}.conf
  rm "$RUN/join.json" "$RUN/shared.yaml"
}

# Unlike a guest attribute, this takes the kubelet's key to write.
annotate() { # KEY VALUE
  retry 120 "this master's Node" api "/api/v1/nodes/$NAME" --request PATCH \
    --header 'Content-Type: application/merge-patch+json' \
    --data "{\"metadata\": {\"annotations\": {\"kubeup.io/$1\": \"$2\"}}}"
}

announce_expiry() {
  local expiry
  expiry=$(openssl x509 -enddate -noout -in "$PKI/apiserver.crt")
  annotate certificates-expire "$(date --utc --iso-8601=seconds --date "${expiry#*=}")"
}

# etcd and the API server reload certificates as they run; the other two read theirs once.
renew_certificates() {
  openssl x509 -checkend "$RENEW_SECONDS" -noout -in "$PKI/apiserver.crt" > /dev/null && [ ! -e "$STATE/renewing" ] && return
  stage "renewing certificates"
  remember "$STATE/renewing" yes
  write_local_config
  kubeadm certs renew all --config "$RUN/local.yaml" > /dev/null
  rm -f /etc/kubernetes/kubelet.conf
  phase local kubeconfig kubelet
  restart_component kube-controller-manager 10257
  restart_component kube-scheduler 10259
  systemctl start containerd kubelet
  announce_expiry
  rm "$STATE/renewing"
}

# The kubelet starts it again.
restart_component() { # NAME PORT
  if [[ $(ss --no-header --listening --tcp --processes "sport = :$2") =~ pid=([0-9]+) ]]; then
    say "restarting $1"
    kill "${BASH_REMATCH[1]}"
    retry 120 "$1 to stop" test ! -e "/proc/${BASH_REMATCH[1]}"
  fi
}

apply_settings() {
  stage "downloading Kubernetes $VERSION"
  refuse_version_jump
  fetch_kubernetes pause etcd kube-{apiserver,controller-manager,scheduler} ${RELEASE_BUCKET:+kube-proxy}
  stage "reading the cluster's keys"
  install_keys
  write_local_config
  [ "$(recall "$STATE/control-plane")" = "$CONTROL_PLANE" ] || rebuild_control_plane
  activate_kubernetes
  phase local certs all
  prepare_etcd
  start_control_plane
  record_founding
  # A kubelet that started before its API server is backing off by now.
  api "/api/v1/nodes/$NAME" 2> /dev/null || systemctl restart kubelet
  [ "$INDEX" != "$LAST_INDEX" ] || publish_cluster
  retry 120 "this master's Node" phase local mark-control-plane
  announce_expiry
  grow_filesystem # last, so that the master serves even if this fails
  annotate revision "$REVISION" # what `pulumi up` waits for
  remember "$STATE/applied" "$REVISION"
  find /opt/kubeup -mindepth 1 -maxdepth 1 ! -name "$BUILD" -exec rm -rf {} +
}

converge() {
  install_packages
  load_settings
  BIN=/opt/kubeup/$BUILD
  configure_network
  mount_disk
  if has_data && [ -e "$STATE/applied" ]; then
    # After a reboot, serve first: new settings may need downloads that fail.
    renew_certificates
    systemctl start containerd kubelet
  fi
  if ! has_data || [ "$(recall "$STATE/applied")" != "$REVISION" ]; then apply_settings; fi
  snapshot_if_due
}

after_boot() {
  systemctl is-active --quiet kubeup-watch ||
    systemd-run --quiet --unit kubeup-watch --property Restart=always --property RestartSec=5 "$SELF" watch
}

action_watch() {
  local etag
  while :; do
    # The tag is read first, so that no change slips in unseen.
    etag=$(metadata 'instance/attributes/?recursive=true' --output /dev/null --dump-header - | tr -d '\r' | sed -n 's/^etag: //Ip')
    boot
    metadata "instance/attributes/?recursive=true&wait_for_change=true&timeout_sec=600&last_etag=$etag" \
      --max-time 630 --output /dev/null
  done
}

action_snapshot() {
  load_settings
  BIN=/opt/kubeup/$BUILD
  exec 9> "$RUN/lock" && flock 9
  take_snapshot manual
}

action_restart() {
  load_settings
  restart_component kube-apiserver 6443
  retry 300 "the API server" api_ready
}

main "$@"
