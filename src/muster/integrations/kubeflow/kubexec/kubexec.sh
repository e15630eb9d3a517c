# kubexec.sh HOST COMMAND...     runs a command in a worker, as rsh would.
# kubexec.sh --serve COMMAND...  lets the job's other pods do that here, and then runs the command.

# A launcher that the training operator created has that operator's kubectl, and no key.
if [ ! -e "$key" ] && [ -x /opt/kube/kubectl ]; then
  host=$1
  shift
  exec /opt/kube/kubectl exec "$host" ${container:+--container "$container"} -- /bin/sh -c "$*"
fi

for python in python3 python /usr/libexec/platform-python ""; do
  [ -n "$python" ] && "$python" -I -S -c 'f""' 2>/dev/null && break
done
if [ -z "$python" ]; then
  echo "muster: the images of a v1 MPIJob need Python 3.6 or later; add it, or write the job as" \
    "kubeflow.org/v2beta1, which needs sshd" | tee /dev/termination-log >&2
  exit 127
fi

agent=${0%/*}/agent.py
[ "$1" = --serve ] || exec "$python" -I -S "$agent" run "$key" "$domain" "$@"
shift
"$python" -I -S "$agent" serve "$key" "$MUSTER_POD_NAME" "$MUSTER_POD_IP" || exit
[ $# = 0 ] || exec "$@"
trap 'exit 143' TERM
sleep 31536000 &
wait
