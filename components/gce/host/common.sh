# shellcheck shell=bash
# Metadata, Google's APIs, progress reports, and the loop that retries until the VM has converged.
# Output reaches the serial console: never trace, and never put a secret in a command's arguments.

set -Eeuo pipefail
export HOME=/root PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
SELF=/usr/local/sbin/kubeup-boot
STATE=/var/lib/kubeup
RUN=/run/kubeup
LOG=/var/log/kubeup.log
FATAL=3 # the exit status of a failure that trying again will not cure
STAGE=starting REVISION=- RUNNING_VERSION=-

say() { echo "kubeup: $*" >&2; }
recall() { cat "$1" 2> /dev/null || true; }
remember() { printf '%s' "$2" > "$1.new" && sync "$1.new" && mv "$1.new" "$1"; }

metadata() { # PATH [CURL OPTIONS]
  curl --fail --silent --show-error --noproxy '*' --max-time 10 --header 'Metadata-Flavor: Google' \
    "${@:2}" "$METADATA_URL/computeMetadata/v1/$1"
}

# Best effort: GCE takes about ten of these a minute.
report() { # STATE [CURL OPTIONS]
  { printf '%s\n' "$1 $REVISION $RUNNING_VERSION" "$STAGE"; tail -n 8 "$LOG" | cut -c 1-300; } |
    metadata instance/guest-attributes/kubeup/status --request PUT --data-binary @- "${@:2}" &> /dev/null || true
}

stage() { STAGE=$1; say "stage: $1"; report working; }
fatal() { say "$*"; exit "$FATAL"; }

# `set -e` is off inside COMMAND, so it must be one pipeline or an && chain.
retry() { # SECONDS WHAT COMMAND...
  local deadline=$((SECONDS + $1)) speak=$((SECONDS + 20)) errors=$RUN/errors.$BASHPID
  until "${@:3}" 2> "$errors"; do
    if ((SECONDS >= speak || SECONDS >= deadline)); then
      say "waiting for $2: $(tail -n 2 "$errors")"
      ((SECONDS < deadline)) || return 1
      speak=$((SECONDS + 20))
      report working
    fi
    sleep 0.5
  done
}

# Waits for all of them, so that nothing runs on behind a failure.
finish() { # PID...
  local job status=0
  for job; do wait "$job" || status=$?; done
  return "$status"
}

bearer() { printf 'Authorization: Bearer %s' "$1"; }

google() { # CURL ARGUMENTS
  local token
  token=$(metadata instance/service-accounts/default/token) && [[ $token =~ \"access_token\":\ *\"([^\"]+) ]] &&
    curl --silent --show-error --connect-timeout 10 --speed-limit 1 --speed-time 60 \
      --header @<(bearer "${BASH_REMATCH[1]}") "$@"
}

fetch_secret() { # VERSION FILE
  google --fail "https://secretmanager.googleapis.com/v1/$1:access" |
    jq --exit-status --join-output '.payload.data | @base64d' > "$2"
}

read_secret() { # VERSION FILE
  retry 120 "secret $1 (a 403 means a missing grant; a new one can take ten minutes)" fetch_secret "$@"
}

object_url() { echo "https://storage.googleapis.com/storage/v1/b/$1/o/${2//\//%2F}"; } # BUCKET NAME

# shellcheck disable=SC2034 # the other files read them
load_settings() {
  metadata instance/attributes/kubeup-settings > "$RUN/settings.json"
  eval "$(jq --raw-output '.variables | to_entries[] | "\(.key)=\(.value | @sh)"' "$RUN/settings.json")"
  NAME=$(metadata instance/name)
  ADDRESS=$(metadata instance/network-interfaces/0/ip)
}

# Metadata holds the newest script, so each attempt fetches it.
attempt() {
  metadata instance/attributes/startup-script > "$SELF.new" && chmod 700 "$SELF.new" && mv "$SELF.new" "$SELF" &&
    flock --close "$RUN/lock" "$SELF" converge 2>&1 | tee --append "$LOG"
}

report_exit() {
  case $? in
    0) STAGE=ready; report ready --retry 3 --retry-delay 20 ;;
    "$FATAL") report fatal --retry 3 --retry-delay 20 ;;
    *) say "failed in stage: $STAGE"; report failed ;;
  esac
}

boot() {
  local pause=1
  until attempt; do
    sleep "$pause"
    pause=$((pause < 16 ? pause * 2 : 30))
  done
}

main() { # [ACTION]
  install -d -m 700 "$STATE" "$RUN"
  case ${1:-boot} in
    boot) boot; after_boot ;;
    converge) trap report_exit EXIT; converge ;;
    *) "action_$1" ;;
  esac
}
