#!/bin/bash
# A startup script that gets a VM ready for `kubeadm init` or `kubeadm join`, as kubeadm's manual describes.
set -euo pipefail
metadata() { curl -fsS -H 'Metadata-Flavor: Google' "http://metadata.google.internal/computeMetadata/v1/instance/$1"; }
version=$(metadata attributes/version)
pods=$(metadata network-interfaces/0/ip-aliases/0)

download() {
  local url=https://dl.k8s.io/release/$version/bin/linux/amd64/$1
  curl -fsSL -o "/usr/local/bin/$1" "$url"
  [[ $(openssl dgst -sha256 -r "/usr/local/bin/$1") == "$(curl -fsSL "$url.sha256") "* ]]
  chmod +x "/usr/local/bin/$1"
}
download kubelet &
kubelet_download=$!
download kubeadm
wait "$kubelet_download"

printf '[IpForwarding]\nip_aliases = false\n' > /etc/default/instance_configs.cfg
systemctl restart google-guest-agent
ip route flush table local exact "$pods"
sysctl --quiet net.ipv4.ip_forward=1

cat > /etc/containerd/config.toml << END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$(kubeadm config images list --kubernetes-version "$version" | grep /pause:)"
cni = { bin_dir = "/usr/lib/cni" }
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { SystemdCgroup = true }
END
mkdir -p /etc/cni/net.d
cat > /etc/cni/net.d/10-pods.conflist << END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "ptp", "mtu": 1460, "ipam": {"type": "host-local", "subnet": "$pods", "routes": [{"dst": "0.0.0.0/0"}]}},
  {"type": "portmap", "capabilities": {"portMappings": true}}]}
END
cat > /etc/systemd/system/kubelet.service << 'END'
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/local/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \
  --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS
Restart=always
RestartSec=10
[Install]
WantedBy=multi-user.target
END
systemctl enable --quiet kubelet
systemctl restart containerd
[[ $HOSTNAME != master* ]] || kubeadm config images pull --kubernetes-version "$version"
echo prepared
