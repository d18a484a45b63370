#!/bin/sh
# Runs on every boot, in a static pod on the host's network. Arguments: the metadata server's
# name, and the ranges that Google's health checks come from.
set -eu

ensure_rule() { # TABLE CHAIN RULE...
  table=$1
  shift
  iptables-nft --wait --table "$table" --check "$@" 2> /dev/null ||
    iptables-nft --wait --table "$table" --append "$@"
}

server=$(getent ahostsv4 "$1")
server=${server%% *}

# It hands out user-data and the VM's credentials, and is the DNS resolver too.
for protocol in tcp udp; do
  ensure_rule mangle FORWARD -d "$server" -p "$protocol" ! --dport 53 -j DROP
done

# A Service's balancer checks kube-proxy at the balancer's address, which no guest agent makes local.
for source in "$server" $2; do
  ensure_rule nat PREROUTING -s "$source" -p tcp -m multiport --dports 10256,30000:32767 \
    -m addrtype ! --dst-type LOCAL -j REDIRECT
done

# Flannel gives no pod a network until this file exists, and a reboot empties /run.
ln -sf fenced.env /run/flannel/subnet.env
