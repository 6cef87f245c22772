#!/usr/bin/env bash
# Acts as a CUDA process whose GPU is in the state of each of these dumps in turn, and stays in the last.
# It has the driver's thread name and pipe, and keeps its files in the folder $MOCK.
printf '%s\n' "$@" >"$MOCK/$$.states"
printf cuda-EvtHandlr >/proc/$$/comm
pipe=${CUDA_COREDUMP_PIPE:-$MOCK/%p.pipe}
mkfifo "${pipe/\%p/$$}" || exit 1
exec 3<>"${pipe/\%p/$$}"
# Nothing writes to this one. Waiting on it is a sleep with no child process.
mkfifo "$MOCK/$$.idle" || exit 1
exec 4<>"$MOCK/$$.idle"

for signal in INT TERM; do
  # shellcheck disable=SC2064
  trap "echo saved on $signal | tee $MOCK/saved; ${AFTER_SIGNAL:-exit 0}" $signal
done
echo "ready $$"
for _ in {1..1200}; do
  read -r -t 0.05 -u 4
  # This only looks: a `read` that times out can lose the byte that it has just taken.
  if read -r -t 0 -u 3; then
    dump=${CUDA_COREDUMP_FILE/\%p/$$}
    head -c 100 "$1" >"$dump"
    sleep "${DUMP_SECONDS:-0}"
    cp "$1" "$dump"
    exit 134
  fi
done
