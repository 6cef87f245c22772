#!/usr/bin/env bash
# Acts as cuda-gdb does on a process of job.sh, and attaches to nothing. The file $MOCK/denied forbids it.
while (($#)); do
  case $1 in
  -p) process=$2 ;;
  generate-core-file*) file=$(xargs printf '%s\n' <<<"$1" | tail -n 1) ;;
  esac
  shift
done
states=$MOCK/$process.states
if [[ -e $MOCK/denied ]]; then
  echo 'ptrace: Operation not permitted.'
elif [[ ! -e $states ]] || ! grep -qzxF "TMPDIR=$TMPDIR" "/proc/$process/environ"; then
  echo 'warning: Cannot create GPU core dump: CUDA is not initialized'
else
  install -m 644 "$MOCK/$(head -n 1 "$states")" "$file"
  sed -i '1{$!d}' "$states"
fi
echo "[Inferior 1 (process $process) detached]"
