#!/bin/bash
# Stands in for the programs that a test host must not really run. Each call is noted in /lab/calls.
name=${0##*/}
[[ $name == sleep ]] || echo "$name $*" >> /lab/calls

case $name in
  sleep) [[ $1 == 0.* ]] && exec /usr/bin/sleep "$1" ;; # The pauses between retries take no time.
  uname) cat /lab/machine ;;
  swapoff) [[ -e /lab/swap-sticks ]] || echo 'Filename Type Size Used Priority' > /lab/swaps ;;
  rpm) grep . /lab/systemd || { echo "package $2 is not installed" && exit 1; } ;;
  yum) [[ ! -e /lab/yum-fails ]] || exit 1 ;;
  docker) [[ $1 != ps ]] || echo 0123abcd ;;
  ack-tool) [[ $3 == cpu ]] && echo 4 || echo 16Gi ;;
  curl) exec /usr/bin/curl "$@" ;;
  python*) exit 127 ;;
  systemctl)
    unit=${*: -1}
    case $1 in
      is-active) [[ -e /lab/running/$unit ]] || exit 3 ;;
      start | stop)
        [[ -e /etc/systemd/system/$unit.service ]] || { echo "Unit $unit.service not loaded." >&2 && exit 5; }
        if [[ $1 == start ]]; then touch "/lab/running/$unit"; else rm -f "/lab/running/$unit"; fi
        ;;
    esac
    ;;
esac
exit 0
