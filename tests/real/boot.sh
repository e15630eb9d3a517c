#!/bin/bash
# A node's init, which node.py starts in the node's network namespace. SIGUSR1 starts the kubelet.
set -euo pipefail
umask 022

if (($$ != 1)); then
  # A cgroup namespace is rooted where its first process is.
  while read -r _ _ _ folder; do echo $$ >"$folder/cgroup.procs"; done <"$DISK/cgroups"
  exec unshare --mount --pid --cgroup --ipc --uts --fork --kill-child --mount-proc bash "$0"
fi

echo "$NAME" >/proc/sys/kernel/hostname
mount --no-mtab -t tmpfs tmpfs /run
mount -t overlay overlay -o "lowerdir=$PROGRAMS/usr:/usr" /usr
mount -t overlay overlay -o "lowerdir=$DISK/etc:/etc" /etc
mount --bind "$DISK/lib" /var/lib
mount --bind "$DISK/log" /var/log

umount --recursive /sys
mount -t sysfs -o ro sysfs /sys
grep -q '^/sys/fs/cgroup ' "$DISK/cgroups" || mount -t tmpfs tmpfs /sys/fs/cgroup
while read -r where kind options _; do
  mkdir -p "$where"
  mount -t "$kind" -o "$options" "$kind" "$where"
  mkdir "$where/system"
  echo $$ >"$where/system/cgroup.procs"
done <"$DISK/cgroups"

# The kubelet insists on these values, which are the whole machine's. It is shown files instead.
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys
pretend() {
  echo "$2" >"/run/${1##*/}"
  mount --bind "/run/${1##*/}" "/proc/sys/$1"
}
pretend vm/overcommit_memory 1
pretend vm/panic_on_oom 0
pretend kernel/panic 10
pretend kernel/panic_on_oops 1
pretend kernel/keys/root_maxkeys 1000000
pretend kernel/keys/root_maxbytes 25000000

# unshare made every mount private, so what is shared from here on stays within the node.
mount --make-rshared /

set -m # or all that follows, containers included, would ignore SIGINT
containerd &>>"$LOGS/$NAME-containerd.log" &
runtime=$!
until [[ -S /run/containerd/containerd.sock ]]; do
  kill -0 $runtime
  sleep 0.05
done
for image in "$IMAGES"/*.tar; do ctr --namespace k8s.io images import "$image"; done

kube-proxy --config /etc/kubernetes/proxy.json &>>"$LOGS/$NAME-proxy.log" &
start_kubelet() {
  kubelet --config /etc/kubernetes/kubelet.json --kubeconfig "$KUBECONFIG" --node-ip "$ADDRESS" \
    &>>"$LOGS/$NAME-kubelet.log" &
}
trap start_kubelet USR1
start_kubelet
while kill -0 $runtime; do wait $runtime || true; done
