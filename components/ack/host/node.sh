# shellcheck shell=bash disable=SC2034
# The Kubernetes node that this host may already be.

KUBELET_CONF=/etc/kubernetes/kubelet.conf

kubelet_setting() {
  sed -n "s/^[[:space:]-]*$1:[[:space:]]*//p" "$KUBELET_CONF" | tr -d "\"'\r" | sed -n 1p
}

# A kubeconfig holds each credential either as data or as a path.
kubelet_credential() {
  local data
  data=$(kubelet_setting "$1-data")
  if [[ -n $data ]]; then base64 -d <<< "$data"; else cat "$(kubelet_setting "$1")"; fi
}

# kube METHOD PATH: prints the API server's HTTP response. A JSON body is read from standard input.
# Not curl: on CentOS 7 and its kin it is built on NSS, which cannot load a kubelet's EC key.
kube() (
  local files path host port check=-verify_hostname type=application/json
  files=$(mktemp -d "$RUNTIME_DIR/kube.XXXXXX")
  # shellcheck disable=SC2064
  trap "rm -rf $files" EXIT
  cat > "$files/body"
  kubelet_credential certificate-authority > "$files/ca" &&
    kubelet_credential client-certificate > "$files/cert" &&
    kubelet_credential client-key > "$files/key" || exit
  [[ $(openssl x509 -in "$files/cert" -noout -subject) =~ system:node:([[:alnum:].-]+) ]] || exit
  path=${2//NODE/${BASH_REMATCH[1]}}
  [[ $(kubelet_setting server) =~ $SERVER_PATTERN ]] || exit
  host=${BASH_REMATCH[2]} port=${BASH_REMATCH[4]:-443}
  [[ ! $host =~ ^([0-9.]+|\[.*)$ ]] || check=-verify_ip
  [[ $1 != PATCH ]] || type=application/merge-patch+json
  printf '%s\r\n' "$1 $path HTTP/1.0" "Host: $host:$port" "Content-Type: $type" \
    "Content-Length: $(wc -c < "$files/body")" '' | cat - "$files/body" |
    timeout 30 openssl s_client -quiet -connect "$host:$port" -servername "${host//[][]/}" \
      -CAfile "$files/ca" -verify_return_error "$check" "${host//[][]/}" -cert "$files/cert" -key "$files/key" || true
)

# Sets NODE to ready, registered or absent. Fails if the API server does not say.
ask_node() {
  case $(kube GET /api/v1/nodes/NODE < /dev/null 2> /dev/null | tr -d ' \r\n') in
    HTTP/1.?200*'"type":"Ready","status":"True"'*) NODE=ready ;;
    HTTP/1.?200*) NODE=registered ;;
    HTTP/1.?40[14]*) NODE=absent ;;
    *) return 1 ;;
  esac
}

node_has_settled() {
  ask_node && [[ $NODE != registered ]]
}

# One cluster has several addresses, but only one CA.
kubelet_trusts_our_cluster() {
  local status=0
  kubelet_credential certificate-authority > "$RUNTIME_DIR/kubelet-ca.pem" || return
  curl -q --silent --globoff --max-time 10 --retry 3 --cacert "$RUNTIME_DIR/kubelet-ca.pem" \
    --output /dev/null "$API_SERVER/version" || status=$?
  case $status in
    0) ;;
    51 | 60 | 77) return 1 ;;
    *) fail NodeStateUnknown "the host has a kubelet, and $API_SERVER does not answer (curl status $status)" ;;
  esac
}

refuse_unless_taking_over() {
  [[ ${JOB[take_over]} == true ]] || fail NodeOfAnotherCluster "$1; detach it there, or set takeOver: true to wipe it"
}

# Sets PROGRESS to none, installed or joined. UNFINISHED says that the leftovers are our own.
find_progress() {
  local phase unit
  phase=$(recorded phase) PROGRESS=none NODE='' UNFINISHED=''
  if [[ -e /etc/kubernetes/manifests/kube-apiserver.yaml ]]; then
    fail ControlPlaneHost 'the host runs a control plane, which a detach would destroy; remove it from the stack'
  elif [[ -n $phase && $(recorded cluster) != "${JOB[cluster]}" ]]; then
    refuse_unless_taking_over "the host is a node of cluster $(recorded cluster)"
  elif [[ -n $phase && $(recorded instance) != "$INSTANCE_ID" ]]; then
    refuse_unless_taking_over "the host's disk is that of node $(recorded instance)"
  elif [[ ! -e $KUBELET_CONF ]]; then
    UNFINISHED=$phase
    for unit in kubelet k3s k3s-agent rke2-server rke2-agent; do
      [[ -n $phase ]] || ! systemctl is-active --quiet $unit || refuse_unless_taking_over "the host runs $unit"
    done
  elif ! kubelet_trusts_our_cluster; then
    refuse_unless_taking_over "the host is a node of $(kubelet_setting server)"
  elif [[ $phase == installing ]]; then
    # The install was cut off. It counts only if it got as far as a Ready node.
    UNFINISHED=$phase
    retry 30 2 node_has_settled || true
    [[ -n $NODE ]] || ! kubelet_credential client-certificate > /dev/null ||
      fail NodeStateUnknown "$API_SERVER does not say whether this host is a node"
    [[ $NODE != ready ]] || PROGRESS=installed
  else
    retry 5 2 ask_node || fail NodeStateUnknown "$API_SERVER does not say whether this host is a node"
    [[ $NODE == absent ]] || PROGRESS=${phase:-joined}
  fi
}
