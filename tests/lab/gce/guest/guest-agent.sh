#!/bin/bash
# The part of Google's guest agent that matters here: it claims balancer addresses, and alias ranges
# unless told not to, as local routes.
set -u
url='http://metadata.google.internal/computeMetadata/v1/instance/network-interfaces/0/?recursive=true'
claims='.forwardedIps[], .ipAliases[]'
if grep -qsE '^ip_aliases *= *false' /etc/default/instance_configs.cfg{,.template}; then
  claims='.forwardedIps[]'
fi

etag=none claimed=
while true; do
  if ! next=$(curl -fs --max-time 70 -H 'Metadata-Flavor: Google' -o /run/guest-agent.json -w '%header{etag}' \
    "$url&wait_for_change=true&timeout_sec=60&last_etag=$etag"); then
    sleep 1
    continue
  fi
  wanted=$(jq -r "$claims" /run/guest-agent.json)
  for range in $claimed; do
    grep -qxF "$range" <<< "$wanted" || ip route delete local "$range" dev ens4 proto 66
  done
  for range in $wanted; do
    ip route replace local "$range" dev ens4 proto 66
  done
  [[ $etag != none ]] || systemd-notify --ready
  etag=$next claimed=$wanted
done
