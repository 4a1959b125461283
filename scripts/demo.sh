#!/usr/bin/env bash
# Tunes and benchmarks a few real layers that suit the best device. On a CPU, a whole network follows.
set -euo pipefail
cd "$(dirname "$0")/.."
strop=${1:-build/bin/strop}

if [[ $("$strop" devices) == *$'\ncuda:0 '* ]]; then
  exec "$strop" bench bench/workloads/demo.csv --tune --budget-seconds 40
fi
"$strop" bench bench/workloads/demo_cpu.csv --tune --budget-seconds 25
printf '\nResNet-18, untuned:\n'
"$strop" bench bench/workloads/resnet18.json
