# shellcheck shell=bash
# What masters and nodes share: packages, pod networking, binaries, containerd and the kubelet.

PACKAGES=(containerd runc containernetworking-plugins iptables conntrack jq openssl)

install_packages() {
  [ -x /usr/lib/cni/ptp ] && hash containerd runc iptables conntrack jq openssl 2> /dev/null && return
  stage "installing packages (this needs NAT or a public address)"
  export DEBIAN_FRONTEND=noninteractive
  dpkg --configure --pending
  apt-get -qq -o Acquire::Retries=3 update
  apt-get -qq -o Acquire::Retries=3 -o DPkg::Lock::Timeout=300 install --no-install-recommends "${PACKAGES[@]}"
}

# Succeeds if that changed the file.
put() { # FILE < CONTENT
  mkdir -p "${1%/*}" && cat > "$1.new" || exit
  if cmp -s "$1.new" "$1"; then rm "$1.new" && return 1; fi
  mv "$1.new" "$1" || exit
}

ensure_rule() { iptables -w -t "$1" -C "${@:2}" 2> /dev/null || iptables -w -t "$1" -A "${@:2}"; }

configure_network() {
  local range mtu host server protocol plugin
  # A recreated VM may get another range, so this is read on every boot.
  range=$(metadata instance/network-interfaces/0/ip-aliases/0)
  mtu=$(metadata instance/network-interfaces/0/mtu)

  # The guest agent would claim the range as the VM's own, and swallow the pods' traffic.
  if ! grep -qs '^# kubeup' /etc/default/instance_configs.cfg; then
    printf '\n# kubeup\n[IpForwarding]\nip_aliases = false\n' >> /etc/default/instance_configs.cfg
    systemctl try-restart google-guest-agent.service 2> /dev/null || true
    if hash ggactl_plugin 2> /dev/null; then ggactl_plugin coreplugin restart || true; fi
  fi
  ip route flush table local exact "$range"

  modprobe overlay
  printf 'net.ipv4.ip_forward = 1\n' > /etc/sysctl.d/99-kubeup.conf
  sysctl --quiet --load /etc/sysctl.d/99-kubeup.conf

  # The metadata server hands out the VM's credentials, and is its DNS resolver too.
  # In the mangle table, because kube-proxy accepts forwarded traffic at the top of filter.
  host=${METADATA_URL#*://}
  server=$(getent ahostsv4 "${host%%[:/]*}")
  for protocol in tcp udp; do
    ensure_rule mangle FORWARD -d "${server%% *}" -p "$protocol" ! --dport 53 -j DROP
  done
  ensure_rule nat POSTROUTING -s "$range" -d "$POD_RANGE,$NODE_RANGE" -j RETURN
  ensure_rule nat POSTROUTING -s "$range" -j MASQUERADE

  mkdir -p /opt/cni/bin
  for plugin in ptp host-local portmap loopback; do ln -sf "/usr/lib/cni/$plugin" /opt/cni/bin/; done
  put /etc/cni/net.d/10-kubeup.conflist << END || true
{"cniVersion": "1.0.0", "name": "kubeup", "plugins": [
  {"type": "ptp", "mtu": $mtu,
   "ipam": {"type": "host-local", "subnet": "$range", "routes": [{"dst": "0.0.0.0/0"}], "dataDir": "/run/cni-ipam"}},
  {"type": "portmap", "capabilities": {"portMappings": true}}]}
END
}

own_build() { jq --raw-output --arg name "$1" '.release[$name] // empty' "$RUN/settings.json"; }

from_mirror() { # URL FILE
  local status
  status=$(curl --fail --silent --show-error --location --connect-timeout 10 --speed-limit 1 --speed-time 60 \
    --retry 3 --output "$2" --write-out '%{http_code}' "$1") && return
  [ "$status" != 404 ] || fatal "$1 does not exist; check kubeup:kubernetes and kubeup:mirror"
  say "cannot download $1; a VM needs NAT or a public address"
  return 1
}

download() { # NAME
  local file=$BIN/$1 url=$MIRROR/v$VERSION/bin/linux/$ARCH/$1 wanted='' actual
  [ ! -e "$file" ] || return 0
  [ -z "$RELEASE_BUCKET" ] || wanted=$(own_build "$1")
  if [ -n "$wanted" ]; then
    retry 120 "$1 from bucket $RELEASE_BUCKET" \
      google --fail --output "$file.part" "$(object_url "$RELEASE_BUCKET" "$wanted")?alt=media"
  else
    from_mirror "$url.sha256" "$file.sha256"
    from_mirror "$url" "$file.part"
    wanted=$(< "$file.sha256")
  fi
  actual=$(openssl dgst -sha256 -r "$file.part")
  if [ "${actual:0:64}" != "${wanted:0:64}" ]; then
    say "$1 does not match its checksum, and was not installed"
    return 1
  fi
  chmod 755 "$file.part"
  sync "$file.part"
  mv "$file.part" "$file"
}

image_of() { grep --max-count 1 "/$1:" "$BIN/images"; }

pull() { # IMAGE NAME
  local image built
  image=$(image_of "$1")
  if [ -n "$RELEASE_BUCKET" ] && [ -n "$(own_build "$1.tar")" ]; then
    download "$1.tar"
    built=$(tar -xOf "$BIN/$1.tar" manifest.json | jq --raw-output '.[0].RepoTags[0]')
    ctr -n k8s.io images import "$BIN/$1.tar" > /dev/null
    [ "$built" = "$image" ] || ctr -n k8s.io images tag --force "$built" "$image" > /dev/null
  elif [ ! -e "$BIN/$1.pulled" ] || [ -z "$(ctr -n k8s.io images list --quiet "name==$image")" ]; then
    ctr -n k8s.io images pull "$image" > /dev/null
    touch "$BIN/$1.pulled"
  fi
}

configure_containerd() {
  if put /etc/containerd/config.toml << END; then systemctl restart containerd; fi
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$(image_of pause)"
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/opt/cni/bin"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { SystemdCgroup = true }
END
  systemctl start containerd
}

# Gets everything ready beside what is running; `activate_kubernetes` switches to it.
fetch_kubernetes() { # IMAGE NAME...
  local name jobs=()
  BIN=/opt/kubeup/$BUILD
  mkdir -p "$BIN"
  download kubeadm
  download kubelet & jobs+=($!)
  "$BIN/kubeadm" config images list --kubernetes-version "v$VERSION" --image-repository "$REPOSITORY" > "$BIN/images"
  configure_containerd
  for name; do pull "$name" & jobs+=($!); done
  finish "${jobs[@]}"
}

# The unit is not enabled: this script starts it, once the disk and the firewall rules are in place.
activate_kubernetes() {
  local resolver=/run/systemd/resolve/resolv.conf
  [ -e "$resolver" ] || resolver=/etc/resolv.conf
  ln -sf "$BIN/kubeadm" "$BIN/kubelet" /usr/local/bin/
  mkdir -p /etc/kubernetes/manifests
  if put /etc/systemd/system/kubelet.service << END; then systemctl daemon-reload; fi
[Unit]
Description=kubelet
After=containerd.service
StartLimitIntervalSec=0
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/local/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \\
  --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml \\
  --resolv-conf=$resolver \$KUBELET_KUBEADM_ARGS
Restart=always
RestartSec=2
END
}

# Prints kubeadm's documents from the settings, after FILTER, with the flags that only the VM knows.
# shellcheck disable=SC2153 # load_settings sets NAME
kubeadm_config() { # FILTER [JQ OPTIONS]
  local zone
  zone=$(metadata instance/zone)
  jq --raw-output --arg name "$NAME" --arg address "$ADDRESS" --arg zone "${zone##*/}" "${@:2}" '
    .variables as $v | .kubeadm | '"$1"' | .[]
    | if .nodeRegistration then
        .nodeRegistration.name = $name
        | .nodeRegistration.kubeletExtraArgs += [
            {name: "node-ip", value: $address},
            {name: "provider-id", value: "gce://\($v.PROJECT)/\($zone)/\($name)"},
            {name: "node-labels", value: "\($v.NODE_LABELS),topology.kubernetes.io/zone=\($zone)"}]
      else . end
    | "---", tojson' "$RUN/settings.json"
}
