# shellcheck shell=bash
# The log, error files, trace and console lines that ACK's own diagnostics read.

LOG=/var/log/ack-deploy.log
ERROR_CODE=/var/log/ack-deploy-error-code.log
ERROR_MESSAGE=/var/log/ack-deploy-error-msg.log
ERROR_JSON=/var/log/ack-deploy-error-output.log
TRACE=/var/log/ack-deploy-trace.log
END_OF_RUN='--- kubeup: end of run ---'

keep_secret() {
  [[ -z $1 ]] || printf '%s\n' "$1" >> "$RUNTIME_DIR/secrets"
}

# Copies its input without the secrets. The work learns more of them as it goes.
redact() {
  local line i secrets=()
  while IFS= read -r line || [[ -n $line ]]; do
    [[ ! -e $RUNTIME_DIR/secrets ]] || mapfile -t secrets < "$RUNTIME_DIR/secrets"
    # Newest first: the callback's URL contains the token.
    for ((i = ${#secrets[@]} - 1; i >= 0; i--)); do line=${line//"${secrets[i]}"/[secret]}; done
    printf '%s\n' "$line"
    [[ $line != *"$END_OF_RUN" ]] || : > "$RUNTIME_DIR/flushed"
  done
}

# Opens descriptor 3: the log, through `redact`.
open_logs() {
  rm -f "$ERROR_CODE" "$ERROR_MESSAGE" "$ERROR_JSON" "$TRACE" "$RUNTIME_DIR"/{secrets,flushed}
  keep_secret "$OPENAPI_TOKEN"
  keep_secret "${TOKEN#*.}" # A bootstrap token's first half is its public ID.
  touch "$LOG"
  chmod 600 "$LOG"
  exec 3> >(exec 9>&- && redact >> "$LOG")
}

# A daemon that the install started may keep the pipe open, so its end of file cannot be awaited.
flush_log() {
  echo "$END_OF_RUN" >&3
  local give_up=$((SECONDS + 60))
  until [[ -e $RUNTIME_DIR/flushed ]] || ((SECONDS > give_up)); do sleep 0.05; done
}

trace() {
  echo "$1:$(date +%s)" >> "$TRACE"
}

# enter STAGE [NAME IN THE TRACE]
enter() {
  echo "stage=$1" > "$RUNTIME_DIR/stage"
  echo "$(date -Iseconds) stage: $1"
  [[ -z $2 ]] || trace "$2"
}

# fail CODE MESSAGE
fail() {
  printf %s "$1" > "$ERROR_CODE"
  printf %s "$2" > "$ERROR_MESSAGE"
  echo "$1: $2" >&2
  exit 1
}

note_facts() {
  local pair
  echo "$INSTANCE_ID" > "$RUNTIME_DIR/facts"
  for pair in "imageId:$IMAGE_ID" "os:$OS" "kubeVersion:$KUBE_VERSION" "runtime:$RUNTIME" \
    "runtimeVersion:$RUNTIME_VERSION" "ACKOptimizedOS:$(! is_ack_optimized || echo true)" \
    "autoScaleNode:$AUTO_SCALE_NODE" "region:$REGION"; do
    [[ -z ${pair#*:} ]] || printf %s, "$pair"
  done >> "$RUNTIME_DIR/facts"
}

to_console() {
  printf '\n%s\n' "$1" | redact | timeout 5 tee -a /dev/console &> /dev/null || true
}

report_start() {
  local word previous shown=()
  for word in "${ARGS[@]}"; do
    [[ $word =~ ^--(openapi-)?token$ || $previous =~ ^--(openapi-)?token$ ]] || shown+=("$word")
    previous=$word
  done
  to_console "[ACK-NODE-INIT-ARGS] [$(date -R)] [${shown[*]}]"
}

json_string() {
  local text
  text=$(printf %s "$1" | tr '\000-\037' ' ' | sed 's/["\\]/\\&/g')
  printf '"%s"' "$text"
}

# The vendor's package writes to these files itself, past `redact`.
scrub_logs() {
  local file
  for file in /var/log/ack-deploy*.log; do
    if [[ -s $RUNTIME_DIR/secrets ]] && grep -qFf "$RUNTIME_DIR/secrets" "$file"; then
      redact < "$file" > "$file.part"
      mv "$file.part" "$file"
    fi
  done
}

record_failure() {
  local status=$1 limit=${JOB[deadline]} code message
  if ((SECONDS >= limit)); then
    code=DeadlineExceeded message="not done after $limit s; raise attachTimeout if it is only slow"
  else
    code=$(cat "$ERROR_CODE" 2> /dev/null) || true
    message=$(cat "$ERROR_MESSAGE" 2> /dev/null) || true
  fi
  : "${code:=FailedInitNode}" "${message:=a command ended with status $status}"
  printf %s "$code" > "$ERROR_CODE"
  printf %s "$message" > "$ERROR_MESSAGE"
  printf '{"reason": %s, "message": %s, "timestamp": "%s"}\n' \
    "$(json_string "$code")" "$(json_string "$message")" "$(date +%FT%T%:z)" > "$ERROR_JSON"
  printf '%s\n' "code=${code//[^[:alnum:]._-]/}" "message=$(printf %s "${message:0:1000}" | tr '\000-\037' ' ')" \
    > "$RUNTIME_DIR/failure"
}

report_exit() {
  local status=$1 instance facts result resource value
  flush_log
  scrub_logs
  { read -r instance && read -r facts; } < "$RUNTIME_DIR/facts" || true
  value=$(head -c 100 "${TMPDIR:-/tmp}/ack_node_type") && facts+="instanceType:$value,"
  if ((status == 0)); then
    result='succeed to execute'
    for resource in cpu memory; do
      value=$(timeout 10 /usr/local/bin/ack-tool node-capacity --resource $resource) && facts+="$resource:$value,"
    done
  else
    record_failure "$status"
    facts+="error_code:$(cat "$ERROR_CODE"),"
    result=$(tail -c 1024 "$LOG")
    result="exit msg: ${result//$'\n'/\\n}"
  fi
  to_console "[ACK-NODE-INIT] [${JOB[cluster]}] [${instance:-unknown}] [elapsed_time:$SECONDS] [exit_code:$status] [$(date -R)] [addition_info:$facts] [$result]"
}
