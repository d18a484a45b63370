# shellcheck shell=bash disable=SC2034
# The job that we were given, and how far this host has come.

RUNTIME_DIR=/run/kubeup-ack # Memory-backed: the only place where tokens are kept.
LOCK=$RUNTIME_DIR/lock
STATE_DIR=/var/lib/kubeup-ack
DEPLOY_DIR=/root/ack-deploy
PARTIAL_DIR=/root/ack-deploy.partial
SERVER_PATTERN='^(https://)?(\[[[:xdigit:]:]+\]|[[:alnum:].-]+)(:([0-9]+))?/?$' # 2 is the host, 4 the port.

declare -A JOB
ARGS=()

load_job() {
  local record pair
  while IFS= read -r -d '' record; do
    pair=${record#*:}
    case $record in
      set:*) JOB[${pair%%=*}]=${pair#*=} ;;
      env:*) export "${pair?}" ;;
      arg:*) ARGS+=("$pair") ;;
    esac
  done
  # A dropped connection can cut a job short, and half of its arguments would still run.
  [[ ${JOB[end]} == true ]] || { echo 'the job is incomplete' >&2 && exit 1; }
}

# record PHASE: installing, installed or joined. It must survive a power cut.
record() {
  local pool=${JOB[pool]} settings=${JOB[settings]}
  if [[ $1 != installing && -e $STATE_DIR/state ]]; then # A resumed job's may differ from the install's.
    pool=$(recorded pool) settings=$(recorded settings)
  fi
  mkdir -p "$STATE_DIR"
  printf '%s\n' "phase=$1" "owner=${JOB[owner]}" "cluster=${JOB[cluster]}" "pool=$pool" \
    "instance=$INSTANCE_ID" "settings=$settings" |
    dd of="$STATE_DIR/state.part" conv=fsync status=none
  mv "$STATE_DIR"/state{.part,}
}

recorded() {
  sed -n "s/^$1=//p" "$STATE_DIR/state" 2> /dev/null || true
}

look() {
  # The lock comes first: a job that has let go of it has written everything below.
  flock --shared --nonblock "$LOCK" true || echo running=true
  [[ ! -e $KUBELET_CONF ]] || echo kubeconfig=true
  cat "$STATE_DIR/state" "$RUNTIME_DIR"/{stage,failure} 2> /dev/null || true
}
