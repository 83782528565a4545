#!/bin/sh
# The first process of the lab's netboot system. Like HookOS, it starts udev, DHCP, Docker and the agent.
export PATH=/usr/sbin:/usr/bin DOCKER_RAMDISK=1
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mkdir -p /dev/pts /var/lib/docker
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /var/lib/docker
option() { tr ' ' '\n' </proc/cmdline | sed -n "s/^$1=//p"; }

/usr/lib/systemd/systemd-udevd --daemon
udevadm trigger --action=add
udevadm settle
sleep 3 # USB disks appear late
udevadm settle

link=$(basename "$(dirname "$(grep -l "$(option hw_addr)" /sys/class/net/*/address)")")
busybox ip link set lo up
busybox ip link set "$link" up
printf '#!/bin/sh\n[ "$1" != bound ] || busybox ip address add "$ip/$mask" dev "$interface"\n' >/lease
chmod +x /lease
busybox udhcpc -i "$link" -s /lease -q

# On a busy machine, dockerd can time out waiting for its containerd, after it has created its socket.
until dockerd --insecure-registry "$(option insecure_registries)" 2>/run/docker.log; do
    tail -n 3 /run/docker.log
done &
until grep -qs "API listen on" /run/docker.log; do sleep 1; done
tink-agent --id "$(option worker_id)" --grpc-server "$(option grpc_authority)" 2>&1 | stdbuf -oL cut -c1-600
