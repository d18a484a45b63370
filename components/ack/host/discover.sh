# shellcheck shell=bash
# What this host is, and what it should join. Nothing here changes it.

# retry TRIES PAUSE COMMAND...
retry() {
  local tries=$1 pause=$2 try
  shift 2
  for ((try = 0; try < tries; try++)); do
    ((try == 0)) || sleep "$pause"
    TRY=$try "$@" && return
  done
  return 1
}

# request URL CURL_OPTION...: a request to one of ACK's services.
# The URL may hold a token, so it goes by standard input and not into the process list.
request() {
  local url=${1//\\/\\\\} protocols='=https' trust=()
  shift
  [[ ${JOB[allow_http]} != true ]] || protocols+=,http
  if [[ -n ${JOB[ca]} ]]; then
    printf %s "${JOB[ca]}" > "$RUNTIME_DIR/services-ca.pem"
    trust=(--cacert "$RUNTIME_DIR/services-ca.pem")
  fi
  printf 'url = "%s"\n' "${url//\"/\\\"}" |
    curl -q --config - --silent --show-error --fail --globoff --location --max-redirs 5 \
      --proto "$protocols" --proto-redir "$protocols" --connect-timeout 5 "${trust[@]}" "$@" 2> "$RUNTIME_DIR/why" ||
    { cat "$RUNTIME_DIR/why" >&2 && return 1; }
}

# The cause of the last failed request.
why() {
  head -n 1 "$RUNTIME_DIR/why"
}

because() {
  echo "$1" | tee "$RUNTIME_DIR/why" >&2
  return 1
}

detect_platform() {
  local tool machine
  for tool in curl tar gzip openssl sha256sum systemctl; do
    command -v $tool > /dev/null || fail MissingTool "install $tool on the host"
  done
  machine=$(uname -m)
  case $machine in
    x86_64) OS_ARCH=amd64 ;;
    aarch64 | arm64) OS_ARCH=arm64 ;;
    sw_64) OS_ARCH=sw64 ;;
    *) fail ArchNotCompatible "ACK has no package for $machine" ;;
  esac
  if grep -qs 'Red Hat' /etc/redhat-release; then
    OS=RedHat
  else
    case $(cat /etc/os-release) in
      *'CentOS Linux'*) OS=CentOS ;;
      *'Aliyun Linux'*) OS=AliyunOS ;;
      *'Alibaba Cloud Linux Lifsea'*) OS=ContainerOS ;;
      *'Alibaba Cloud Linux'*) OS=AliyunOS ;;
      *'Alibaba Group Enterprise Linux'*) OS=AliOS ;;
      *'Kylin Linux Advanced Server V10'*) OS=KylinV10 ;;
      *'UnionTech OS Server'* | *'Anolis OS'*) OS=CentOS ;;
      *Ubuntu*) export OS=Ubuntu PKG_MGR=deb ;;
      *) fail OSNotCompatible "ACK does not support $(sed -n 's/^PRETTY_NAME=//p' /etc/os-release)" ;;
    esac
  fi
  export OS OS_ARCH
}

is_ack_optimized() {
  grep -qs ACK-Optimized-OS /etc/image-id
}

# One try at a metadata value, into VALUE. Hardened instances demand the session token; older ones have none.
ask_metadata() {
  local began=$SECONDS session status=0
  local ask=(curl -q --silent --fail --noproxy '*' --max-time 5 --max-filesize 4096)
  session=$("${ask[@]}" -X PUT -H 'X-aliyun-ecs-metadata-token-ttl-seconds: 60' \
    "${JOB[metadata_url]}/latest/api/token") || session=
  [[ $session =~ ^[[:alnum:]+/=._-]+$ ]] || session=
  VALUE=$(echo "${session:+header = \"X-aliyun-ecs-metadata-token: $session\"}" |
    "${ask[@]}" --config - --location "${JOB[metadata_url]}/latest/meta-data/$1") || status=1
  ((SECONDS - began <= 1)) || trace "${1}MetaSlow${TRY}T$((SECONDS - began))"
  [[ $status == 0 && $VALUE =~ ^[[:alnum:]._-]+$ ]] || { VALUE= && return 1; }
}

# Lingjun and bmcp nodes have no metadata service; their job names the region and the instance.
find_region() {
  export REGION=$REGION_ID
  [[ -z $NODE_TYPE ]] || return 0
  retry 5 3 ask_metadata region-id ||
    fail FailedGetRegion "no region from ${JOB[metadata_url]}; is this an ECS instance with metadata enabled? If not, set nodeType"
  [[ $VALUE == "${JOB[region]}" ]] || fail RegionMismatch "the host is in $VALUE, the cluster in ${JOB[region]}"
  REGION=$VALUE
}

find_instance() {
  [[ -z $NODE_TYPE ]] || return 0
  retry 5 3 ask_metadata instance-id || fail FailedInitNode "no instance ID from ${JOB[metadata_url]}"
  export INSTANCE_ID=$VALUE
  retry 2 1 ask_metadata image-id || true
  export IMAGE_ID=$VALUE
}

# Reads key=value lines into INFO. Keys match whole, and a value may hold more equals signs.
declare -A INFO
parse_node_info() {
  local LC_ALL=C line
  INFO=()
  while IFS= read -r line || [[ -n $line ]]; do
    if [[ $line =~ ^[[:space:]]*([A-Za-z_]{1,64})=([[:graph:]]*)[[:space:]]*$ ]]; then
      INFO[${BASH_REMATCH[1]}]=${BASH_REMATCH[2]}
    fi
  done < <(head -c 65536)
}

ask_node_info() {
  local response=$RUNTIME_DIR/response code
  : > "$response"
  request "$OPENAPI/token/$OPENAPI_TOKEN/instance/$INSTANCE_ID/node_info" \
    -H "Date: $(date -R)" --max-time 30 --max-filesize 65536 --output "$response" || return
  if grep -q '<Error>' "$response"; then
    code=$(sed -n 's|.*<Code>\([[:alnum:].]*\)</Code>.*|\1|p' "$response")
    because "the service answered with error ${code:-without a code}" || return
  fi
  parse_node_info < "$response"
  [[ -n ${INFO[token]} ]] || because 'the answer holds no token'
}

node_info_advice() {
  if [[ $OPENAPI == https:* && $(why) =~ ^curl:\ \((7|28|35|51|60)\) ]]; then
    echo 'check the network, or set endpoints.allowHttp: true if it serves no HTTPS'
  else
    echo "has the attach command's token expired?"
  fi
}

fetch_node_info() {
  if [[ -n $OPENAPI_TOKEN ]]; then
    retry 10 3 ask_node_info || fail GetNodeInfoFailed "$OPENAPI gave no node info ($(why)); $(node_info_advice)"
    keep_secret "${INFO[callback_url]#*://}"
    keep_secret "${INFO[token]#*.}"
    export CALLBACK_URL=${INFO[callback_url]} CLUSTER_DNS=${INFO[cluster_dns]}
    export ENDPOINT=${INFO[internal_endpoint]:-${INFO[endpoint]}}
    export TOKEN=${TOKEN:-${INFO[token]}} NAME_MODE=${NAME_MODE:-${INFO[name_mode]}}
    export NETWORK=${NETWORK:-${INFO[network]}} RUNTIME_VERSION=${RUNTIME_VERSION:-${INFO[docker_version]}}
    if [[ -n ${INFO[EniTotalQuantity]+set} ]]; then
      export ENI_TOTAL_QUANTITY=${INFO[EniTotalQuantity]} ENI_QUANTITY=${INFO[EniQuantity]}
      export ENI_PRIVATE_IP_ADDRESS_QUANTITY=${INFO[EniPrivateIpAddressQuantity]}
      export ENI_IPV6_ADDRESS_QUANTITY=${INFO[EniIpv6AddressQuantity]}
    fi
  fi
  [[ -n $TOKEN ]] || fail WorkerTokenEmpty 'neither the attach command nor the node info has a bootstrap token'
  [[ -n $CLUSTER_DNS ]] || fail WorkerClusterDnsEmpty 'neither the attach command nor the node info has a cluster DNS address'
  [[ $ENDPOINT =~ $SERVER_PATTERN ]] ||
    fail WorkerEndpointInvalid "the API server's address is '$ENDPOINT', not HOST or HOST:PORT"
  export APISERVER_LB=${BASH_REMATCH[2]}
  API_SERVER=https://$APISERVER_LB:${BASH_REMATCH[4]:-6443}
}

# The cluster's CA is private. Without clusterCa the answer is unverified, so it may only pick a version.
ask_kube_version() {
  local answer trust=(--insecure) pattern='"gitVersion"[[:space:]]*:[[:space:]]*"v([0-9]+\.[0-9]+\.[[:alnum:].+-]+)"'
  [[ -z ${JOB[cluster_ca]} ]] || trust=(--cacert "$RUNTIME_DIR/cluster-ca.pem")
  answer=$(curl -q --silent --show-error --fail --globoff --connect-timeout 4 --max-time 10 --max-filesize 65536 \
    "${trust[@]}" "$API_SERVER/version" 2> "$RUNTIME_DIR/why") || return
  [[ $answer =~ $pattern ]] || because 'the answer holds no gitVersion' || return
  KUBE_VERSION=${BASH_REMATCH[1]}
}

find_kube_version() {
  printf %s "${JOB[cluster_ca]}" > "$RUNTIME_DIR/cluster-ca.pem"
  [[ -n $KUBE_VERSION ]] || retry 120 2 ask_kube_version ||
    fail FailGetKubeVersion "$API_SERVER gave no version ($(why)); does its security group admit this host?"
  [[ $KUBE_VERSION =~ ^[0-9]+\.[0-9]+ ]] || fail FailGetKubeVersion "'$KUBE_VERSION' is not a Kubernetes version"
  export KUBE_VERSION RELEASE_VERSION=${BASH_REMATCH[0]}
}
