#!/bin/sh
# Usage: demo.sh HOOKPERF. Records a real command with examples/demo.lua and prints its report.
set -eu

hookperf=$1
examples=$(dirname "$0")
output=$(dirname "$hookperf")/demo.data
workload='tar -cf - /usr/include 2>/dev/null | gzip -1 | sha256sum >/dev/null'

echo "\$ hookperf record -s $examples/demo.lua -o $output -- sh -c '$workload'"
"$hookperf" record -s "$examples/demo.lua" -o "$output" -- sh -c "$workload"
echo
echo "The file is an ordinary recording: perf report -i $output"
