#!/lab/sh
# CoreDNS 1.8 does not know the cache plugin's `disable` lines.
/lab/grep -v '^ *disable ' /etc/coredns/Corefile > /dev/shm/Corefile
exec /opt/coredns -conf /dev/shm/Corefile
