# shellcheck shell=bash
# Fetching the vendor's package, and every change that we make to the host.

BACKUP_DIR=/var/lib/kubeup-ack-backup
SWAP_MARK='#kubeup-swap# '

swap_is_on() {
  (($(wc -l < /proc/swaps) > 1))
}

check_swap() {
  ! swap_is_on || [[ ${JOB[disable_swap]} == true ]] || fail SwapNotSupport 'swap is on; turn it off, or set disableSwap: true'
}

fetch_and_unpack() {
  local name=run-$RELEASE_VERSION-linux-$OS_ARCH.tar.gz sum
  local archive=$PARTIAL_DIR/$name
  rm -rf "$PARTIAL_DIR"
  mkdir -p "$PARTIAL_DIR/files"
  request "${PKG_FILE_SERVER%/}/$CLOUD_TYPE/pkg/run/$name" \
    --max-time 900 --speed-limit 1024 --speed-time 30 --output "$archive" || return
  if [[ -n ${JOB[sha256]} ]]; then
    read -r sum _ < <(sha256sum "$archive")
    [[ ,${JOB[sha256]}, == *,$sum,* ]] || because "its SHA-256 is $sum, which packageSha256 does not list" || return
  fi
  tar -tzPf "$archive" > "$PARTIAL_DIR/names" || because 'the archive is damaged' || return
  ! grep -qE '^/|(^|/)\.\.(/|$)' "$PARTIAL_DIR/names" || because 'the archive has paths outside its folder' || return
  (umask 022 && tar -xzf "$archive" --no-same-owner -C "$PARTIAL_DIR/files") || because 'the archive does not unpack' || return
  [[ -f $PARTIAL_DIR/files/pkg/run/$RELEASE_VERSION/bin/kubernetes.sh ]] || because 'the archive has no kubernetes.sh'
}

download_package() {
  retry 5 3 fetch_and_unpack ||
    fail FailedDownloadPackage "no usable package for Kubernetes $RELEASE_VERSION at $PKG_FILE_SERVER ($(why))"
}

write_lingjun_metadata() {
  [[ $NODE_TYPE == lingjun ]] || return 0
  printf '%s\n' "region-id=$REGION" "instance-id=$INSTANCE_ID" "zone-id=$REGION-lingjun" \
    "instance/instance-type=$INSTANCE_TYPE" "instance/meta-data=$INSTANCE_META_DATA" > /etc/lingjun_metadata
  chmod 644 /etc/lingjun_metadata
}

# back_up PATH...: copies what exists into one folder for this run.
back_up() {
  local path folder=$BACKUP_DIR/$ACK_ATTACH_START_TIME
  for path; do
    [[ ! -e $path ]] || { mkdir -p "$folder${path%/*}" && cp -aH "$path" "$folder${path%/*}"; }
  done
}

back_up_old_node() {
  [[ -n $UNFINISHED ]] || back_up /etc/kubernetes /var/lib/kubelet/pki /etc/cni/net.d /etc/systemd/system/kubelet.service{,.d}
}

# fstab is edited even if swap is off now: kubelet would not start after the next boot.
disable_swap() {
  local entry='^[[:space:]]*[^#[:space:]]+[[:space:]]+[^[:space:]]+[[:space:]]+swap([[:space:]]|$)'
  [[ ${JOB[disable_swap]} == true ]] || return 0
  if swap_is_on; then
    swapoff -a || true
    ! swap_is_on || fail SwapNotSupport 'swap is still on after swapoff -a'
  fi
  if grep -qsE "$entry" /etc/fstab; then
    back_up /etc/fstab
    sed -Ei --follow-symlinks "/$entry/s/^/$SWAP_MARK/" /etc/fstab
  fi
}

update_systemd() {
  local found
  [[ $CLOUD_TYPE != private && $OS != Ubuntu ]] || return 0
  found=$(rpm -q systemd 2> /dev/null) || return 0
  [[ $found =~ ^systemd-([0-9]+)[^-]*-([0-9]+) ]] || return 0
  if ((BASH_REMATCH[1] < 219 || BASH_REMATCH[1] == 219 && BASH_REMATCH[2] < 67)); then
    trace yumClean
    (umask 022 && yum update -y systemd) || fail FailedInitNode "yum could not update $found to 219-67 or newer"
    trace yumCleanDone
  fi
}

# kubelet goes first, or it would start the containers again.
stop_node() {
  systemctl stop kubelet 2> /dev/null || ! systemctl is-active --quiet kubelet
  if command -v crictl > /dev/null; then timeout 120 crictl rmp --all --force || true; fi
  if command -v docker > /dev/null; then
    timeout 30 docker ps --quiet --filter 'name=^/?k8s_' | xargs -r timeout 120 docker stop || true
  fi
}

# These images ship with kubelet and its configuration, so only the membership may go.
has_kubelet_built_in() {
  is_ack_optimized || grep -qs 'Alibaba Cloud Linux Lifsea' /etc/os-release
}

remove_node_files() {
  rm -rf /var/lib/kubelet/{pki,cpu_manager_state} /etc/kubernetes/{kubelet.conf,bootstrap-kubelet.conf,pki/ca.crt}
  ! has_kubelet_built_in || return 0
  ip link delete cni0 2> /dev/null || true
  find /var/lib/cni /etc/cni/net.d /run/flannel -mindepth 1 -delete 2> /dev/null || true
  systemctl disable kubelet 2> /dev/null || true
  rm -rf /etc/kubernetes /usr/bin/{kubelet,kubeadm,kubectl} /etc/systemd/system/kubelet.service{,.d} /opt/cni
  systemctl daemon-reload
}

wipe() {
  [[ -e $KUBELET_CONF ]] || ! has_kubelet_built_in || return 0
  stop_node
  remove_node_files
}

run_vendor_script() {
  local script=pkg/run/$RELEASE_VERSION/bin/kubernetes.sh
  mkdir -p "$DEPLOY_DIR"
  rm -rf "${DEPLOY_DIR:?}/pkg"
  cp -a --remove-destination "$PARTIAL_DIR/files/." "$DEPLOY_DIR"
  rm -rf "$PARTIAL_DIR"
  (cd "$DEPLOY_DIR" && umask 022 && chmod +x "$script" && "$script" "${ARGS[@]}" < /dev/null)
}

# ACK names the callback with http://, and its path holds the token.
call_back() {
  local url=$CALLBACK_URL
  [[ -n $OPENAPI_TOKEN ]] || return 0
  [[ -n $url ]] || fail CallbackFail 'the node info has no callback_url'
  [[ ${JOB[allow_http]} == true ]] || url=${url/#http:/https:}
  request "$url" --data '' -H "Date: $(date -R)" --max-time 30 --output /dev/null ||
    fail CallbackFail "the node is installed, but ACK was not told ($(why)); the next up resumes here"
}

clean() {
  if [[ -e $STATE_DIR/state ]]; then
    stop_node
    remove_node_files
    if grep -qs "^$SWAP_MARK" /etc/fstab; then sed -i --follow-symlinks "s/^$SWAP_MARK//" /etc/fstab; fi
    rm -rf "$DEPLOY_DIR" /etc/lingjun_metadata "$STATE_DIR"
  fi
  rm -rf "$PARTIAL_DIR" "$RUNTIME_DIR"
}
