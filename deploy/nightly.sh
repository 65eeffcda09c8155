#!/bin/sh
# A sample nightly job, for the folder that holds run/, today/, store/ and out/. From cron:
#   30 5 * * *  cd /srv/readmit && ./nightly.sh
set -eu

readmit() {
  docker run --rm --user "$(id -u)" --entrypoint readmit \
    -v "$PWD/run:/model:ro" -v "$PWD/today:/records:ro" -v "$PWD/store:/store" -v "$PWD/out:/out" readmit "$@"
}

readmit predict /model /records --out /out/risks.csv --inpatients \
  --as-of "$(date -d yesterday +%F)" --since "$(date -d '31 days ago' +%F)"
readmit worklist /model /records --out /out/calls.xlsx --store sqlite:////store/calls.sqlite
