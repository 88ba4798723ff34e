#!/bin/sh
# Takes one job at a time. On SIGTERM it finishes the one that it has.
set -eu
stopping=
trap 'stopping=yes' TERM
while [ -z "$stopping" ]; do
  reply=$(trap '' TERM; redis-cli -e -u "redis://$REDIS" blpop jobs 1)
  job=${reply#jobs?}
  if [ -n "$job" ]; then
    (trap '' TERM; sleep 1)
    echo "did job $job"
  fi
done
