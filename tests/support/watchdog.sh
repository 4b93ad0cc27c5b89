#!/bin/sh
# Cleans up after a test process, even one that was killed: its end closes our standard input.
# The argument is its scratch directory. Input lines are "watch PID SIGNAL" and "forget PID".
trap '' HUP INT TERM

watched=
while read -r verb pid signal; do
  case $verb in
    watch) watched="$watched $pid:$signal" ;;
    forget)
      rest=
      for entry in $watched; do
        [ "${entry%:*}" = "$pid" ] || rest="$rest $entry"
      done
      watched=$rest
      ;;
  esac
done

children() { grep -ls "^PPid:[[:space:]]*$1\$" /proc/[0-9]*/status | cut -d/ -f3; }
running() { grep -qs '^State:[[:space:]]*[^Z[:space:]]' "/proc/$1/status"; }

# A frozen process acts on no signal but KILL until it is thawed.
for entry in $watched; do
  pid=${entry%:*}
  for child in $(children "$pid"); do kill -s CONT "$child"; done
  kill -s "${entry#*:}" "$pid"
  kill -s CONT "$pid"
done

tries=0
for entry in $watched; do
  pid=${entry%:*}
  while running "$pid" && [ $((tries += 1)) -le 200 ]; do sleep 0.05; done
  if running "$pid"; then
    for member in $(children "$pid") "$pid"; do kill -s KILL "$member"; done
  fi
done

rm -rf "$1"
