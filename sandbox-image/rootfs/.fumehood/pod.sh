# The first process of a pod, which has no init of the engine's: it runs its arguments, and reaps orphans until they end.

# The kubelet adds these to every container.
unset "${!KUBERNETES_@}"

# A cluster does not show an image's variables, so those that the executor must not obey are set aside here.
withheld=
for name in $FUMEHOOD_WITHHELD; do
  [[ -v $name ]] || continue
  value=${!name//\\/\\\\} && value=${value//\"/\\\"} && value=${value//$'\n'/\\n} && value=${value//$'\t'/\\t}
  withheld+=",\"$name\":\"${value//[[:cntrl:]]/}\""
  unset "$name"
done
unset FUMEHOOD_WITHHELD
export FUMEHOOD_IMAGE="{\"withheld\":{${withheld#,}}}"

ulimit -c 0
trap exit TERM
"$@" &
# These lead to the node's log, and any command could reach them through /proc.
exec &>/dev/null
wait $!
