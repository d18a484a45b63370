#!/bin/bash
# Stands in for the vendor's installer. It records what it was given, leaks its tokens and joins the host.
# Files in /lab steer it.
set -e
printf '%s\0' "$@" > /lab/vendor-args
env -0 > /lab/vendor-env
echo "$PWD $(umask)" >> /lab/vendor-runs
echo "+ kubeadm join --token $TOKEN $ALL_ARGS $CALLBACK_URL"
trap 'echo "token: $TOKEN" >> /var/log/ack-deploy.log' EXIT

pause_while() {
  [[ ! -e /lab/$1 ]] || touch "/lab/$1.reached"
  while [[ -e /lab/$1 ]]; do /usr/bin/sleep 0.2; done
}

[[ ! -e /lab/install-seconds ]] || /usr/bin/sleep "$(cat /lab/install-seconds)"
[[ ! -e /lab/daemon ]] || setsid /usr/bin/sleep 1000 &
pause_while hold-before-join
if [[ -e /lab/fail ]]; then
  if [[ -s /lab/fail ]]; then
    cat /lab/fail > /var/log/ack-deploy-error-code.log
    printf 'no "data" disk\\ for\n%s' "$OPENAPI_TOKEN" > /var/log/ack-deploy-error-msg.log
  fi
  exit 7
fi
[[ ! -e /etc/kubernetes/kubelet.conf ]] || { echo '/etc/kubernetes/kubelet.conf already exists' && exit 1; }

labels='' taints=''
while (($#)); do
  case $1 in
    --labels) labels=$2 ;;
    --taints) taints=$2 ;;
  esac
  shift
done
mkdir -p /etc/kubernetes /var/lib/kubelet/pki /etc/cni/net.d /opt/cni/bin
touch /usr/bin/{kubelet,kubeadm,kubectl} /etc/systemd/system/kubelet.service /etc/cni/net.d/10-terway.conf
[[ $ENDPOINT == *:* ]] || ENDPOINT+=:6443
/usr/bin/curl -fsSk "https://$ENDPOINT/lab/join" -H "Authorization: Bearer $TOKEN" \
  -H "Labels: $labels" -H "Taints: $taints" | tar -xm -C /
systemctl start kubelet
pause_while hold-after-join
