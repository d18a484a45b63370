#!/lab/sh
# kubeadm 1.34 writes flags for etcd 3.6, and Debian has 3.5.
for flag; do
  shift
  case $flag in
    --feature-gates=InitialCorruptCheck=true) flag=--experimental-initial-corrupt-check=true ;;
    --watch-progress-notify-interval=*) flag=--experimental-${flag#--} ;;
  esac
  set -- "$@" "$flag"
done
exec /opt/etcd "$@"
