# Runs before a pod's container, with its whole claim at /.claim: claim.sh new|old PATH...
# Each volume is a folder there, made as the sandbox's user because the claim's own root belongs to root.
PATH=/.fumehood/bin
set -e
age=$1 index=0
shift
for path; do
  folder=/.claim/volume-$((index++))
  [[ ! -d $folder ]] || continue
  [[ $age == new ]] || exit 3
  # It gets its name only when it is whole.
  draft=$folder.$SRANDOM
  mkdir "$draft"
  chmod 00755 "$draft"
  [[ ! -e $path ]] || cp -dR --preserve=mode,timestamps,links "$path/." "$draft" || exit 4
  chmod u+rwx "$draft"
  mv "$draft" "$folder"
done
