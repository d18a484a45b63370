#!/bin/bash
# A node's startup script. It runs on every boot, and joins the cluster once.
# shellcheck source-path=SCRIPTDIR
source common.sh
source machine.sh

# Also proves that the masters have published the token and what `kubeadm join` reads.
cluster_takes_token() {
  curl --fail --silent --show-error --max-time 3 --output /dev/null --cacert "$RUN/ca.crt" \
    --header @<(bearer "$1") "https://$ENDPOINT/api/v1/namespaces/kube-system/configmaps/kubelet-config"
}

join_cluster() {
  stage "reading the join token"
  read_secret "$JOIN_SECRET" "$RUN/join.json"
  jq --raw-output .ca "$RUN/join.json" > "$RUN/ca.crt"
  jq --arg server "https://$ENDPOINT" '{apiVersion: "v1", kind: "Config", "current-context": "join",
    clusters: [{name: "join", cluster: {server: $server, "certificate-authority-data": (.ca | @base64)}}],
    users: [{name: "join", user: {token}}], contexts: [{name: "join", context: {cluster: "join", user: "join"}}]}' \
    "$RUN/join.json" > "$RUN/discovery.conf"
  kubeadm_config . > "$RUN/kubeadm.yaml"

  stage "joining the cluster"
  systemctl stop kubelet
  rm -rf /etc/kubernetes/{kubelet.conf,bootstrap-kubelet.conf,pki} /var/lib/kubelet/pki # of a failed try
  retry 120 "the API at $ENDPOINT" cluster_takes_token "$(jq --raw-output .token "$RUN/join.json")"
  kubeadm join --config "$RUN/kubeadm.yaml"
  rm "$RUN/join.json" "$RUN/discovery.conf"
  sync --file-system "$STATE"
  remember "$STATE/joined" yes
}

converge() {
  install_packages
  load_settings
  configure_network
  if [ ! -e "$STATE/joined" ]; then
    stage "downloading Kubernetes $VERSION"
    fetch_kubernetes pause ${RELEASE_BUCKET:+kube-proxy}
    activate_kubernetes
    join_cluster
  fi
  systemctl start containerd kubelet
}

after_boot() { say "joined"; }

main "$@"
