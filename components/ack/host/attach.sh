#!/bin/bash
# Attaches this host to an ACK cluster, or cleans it. Runs as root, on bash 4.2 and curl 7.29 or newer.
#
#   look              print the host's state as key=value lines
#   identify < JOB    the same, with the instance ID from the metadata service
#   check < JOB       the checks that need no token
#   stage < JOB       keep a job in memory-backed storage for `start`
#   start             run the staged job in the background, unless one is running
#   wait SECONDS      `look`, once the job has ended or the time is up
#   acknowledge       forget how the last job ended, so that the next `up` looks afresh
#   revive            start kubelet
#   kube METHOD PATH  call the API server as this node; NODE in the path stands for its name
#   halt              end the running job
#   clean             undo the attachment
#
# A job is NUL-terminated records: set:KEY=VALUE for this script, and env:NAME=VALUE and arg:WORD
# for the vendor's kubernetes.sh. Nothing in it is evaluated.
# shellcheck source-path=SCRIPTDIR
set -eo pipefail
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root
umask 077

HERE=$(dirname "${BASH_SOURCE[0]}")
source "$HERE/state.sh"
source "$HERE/report.sh"
source "$HERE/discover.sh"
source "$HERE/node.sh"
source "$HERE/install.sh"

# Everything before the `prepare` stage only reads the host.
work() {
  load_job < "$RUNTIME_DIR/job"
  export ROLE=deploy-nodes PKG=pkg RUN=run DEPLOY_DIR GPU_FOUNDED=0 DISABLE_SWAP=0
  export LINGJUN_CONFIG=/etc/eflo_config/lingjun_config
  ACK_ATTACH_START_TIME=$(date +%s)
  read -r ACK_ATTACH_START_MONOTONIC_TIME _ < /proc/uptime
  export ACK_ATTACH_START_TIME ACK_ATTACH_START_MONOTONIC_TIME
  printf -v ALL_ARGS '%s ' "${ARGS[@]}"
  export ALL_ARGS

  enter platform
  detect_platform
  enter metadata
  find_region
  find_instance
  enter nodeInfo getNodeInfo
  fetch_node_info
  enter version getKubeVersion
  find_kube_version
  note_facts
  enter membership
  find_progress

  if [[ $PROGRESS == none ]]; then
    enter swap
    check_swap
    enter download
    download_package

    enter prepare
    back_up_old_node
    record installing
    write_lingjun_metadata
    disable_swap
    update_systemd
    enter wipe cleanupEnv
    wipe
    enter install startAttachNode
    run_vendor_script
  fi
  if [[ $PROGRESS != joined ]]; then
    record installed
    enter callback
    call_back
  fi
  record joined
  echo SUCCESS
}

# Holds the lock (descriptor 9) and outlives the work, so that every ending is reported.
supervise() {
  local status=0
  load_job < "$RUNTIME_DIR/job"
  open_logs
  report_start
  timeout --kill-after=10 "${JOB[deadline]}" bash "$HERE/attach.sh" work >&3 2>&3 3>&- 9>&- &
  echo $! > "$RUNTIME_DIR/pid"
  wait $! || status=$?
  # `timeout` leads a process group; a failed install must not go on changing the host.
  ((status == 0)) || kill -KILL -- "-$!" 2> /dev/null || true
  rm -rf "$PARTIAL_DIR" "$RUNTIME_DIR/pid"
  report_exit "$status"
  rm -f "$RUNTIME_DIR"/{job,secrets,response,flushed}
}

# Nothing has started, so failures go to the caller and not to the logs.
load_job_without_logs() {
  load_job
  ERROR_CODE=/dev/null ERROR_MESSAGE=/dev/null TRACE=/dev/null
}

identify() {
  load_job_without_logs
  find_region
  find_instance
  echo "identity=$INSTANCE_ID"
  look
}

check() {
  load_job_without_logs
  detect_platform
  find_region
  find_instance
  [[ -e $KUBELET_CONF ]] || check_swap
  echo "$INSTANCE_ID, $OS on $OS_ARCH, $([[ -e $KUBELET_CONF ]] && echo already || echo not yet) a node"
}

start() {
  exec 9> "$LOCK"
  [[ -e $RUNTIME_DIR/job.next ]] && flock --wait 2 9 || return 0
  mv "$RUNTIME_DIR"/job{.next,}
  rm -f "$RUNTIME_DIR"/{failure,stage,facts}
  setsid bash "$HERE/attach.sh" supervise < /dev/null &> /dev/null &
}

halt() {
  rm -f "$RUNTIME_DIR/job.next"
  exec 9> "$LOCK"
  for _ in {1..60}; do
    flock --wait 1 9 && return
    kill -TERM "$(cat "$RUNTIME_DIR/pid")" 2> /dev/null || true
  done
  echo 'the running attach does not end' >&2
  return 1
}

case $1 in
  look | identify | check | start | supervise | work | halt) "$1" ;;
  stage)
    cat > "$RUNTIME_DIR/job.part"
    load_job < "$RUNTIME_DIR/job.part"
    mv "$RUNTIME_DIR"/job.{part,next}
    rm -f "$RUNTIME_DIR/failure"
    ;;
  wait)
    flock --shared --wait "$2" "$LOCK" true || true
    look
    ;;
  acknowledge) rm -f "$RUNTIME_DIR"/{failure,stage} ;;
  revive) systemctl start kubelet ;;
  kube) kube "$2" "$3" ;;
  clean) halt && clean ;;
  *) echo "unknown command: $1" >&2 && exit 2 ;;
esac
