#!/bin/sh
# Gives every baseline six trials on the tuning seed of `quick`, and prints the best of each as a line for
# the suite's "baselines". Further arguments go to `locogym sweep`. Run it again to carry on.
set -eu
locogym=${LOCOGYM:-build/bin/locogym}
rates=0.001,0.002,0.004
best='import json, sys; sweep = json.load(sys.stdin); print(sweep["trials"][sweep["best"]]["strategy"])'

# A strategy, its learning rates, and two values of its most telling other option; or six rates.
while read -r strategy first second; do
  chosen=$("$locogym" sweep --suite quick --strategy "$strategy" --vary "strategy.$first" \
    ${second:+--vary "strategy.$second"} --no-report --json "$@" </dev/null | python3 -c "$best")
  echo "\"${strategy%%:*}\": \"$chosen\","
done <<END
allreduce          optimizer.lr=0.001,0.002,0.003,0.004,0.006,0.008
local              optimizer.lr=0.001,0.002,0.003,0.004,0.006,0.008
fedavg             optimizer.lr=$rates H=10,20
diloco:H=20        optimizer.lr=$rates outer_optimizer.lr=0.3,0.7
streaming-diloco   optimizer.lr=$rates H=10,20
muloco:H=20,codec=2bit optimizer.lr=0.005,0.01,0.02 outer_optimizer.lr=0.3,0.7
noloco             optimizer.lr=$rates H=10,20
des-loc:betas=[0.9,0.95] lr=$rates Kx=10,20
diloco-topk        optimizer.lr=$rates k_ratio=0.01,0.1
sparseloco         optimizer.lr=$rates H=5,10
sparse-asym-diloco optimizer.lr=$rates k_ratio=0.005,0.1
sparta             optimizer.lr=$rates p=0.01,0.1
sparta-diloco:H=20 optimizer.lr=$rates outer_optimizer.lr=0.3,0.7
demo               lr=$rates topk=8,32
powersgd           optimizer.lr=$rates rank=1,4
dion               lr=0.005,0.01,0.02 rank_fraction=0.0625,0.25
topk               optimizer.lr=$rates k_ratio=0.01,0.05
dgc                lr=0.01,0.03,0.1 k_ratio=0.001,0.01
qsgd               optimizer.lr=$rates levels=1,7
signsgd            lr=0.0005,0.001,0.002 ties=zero,coin
END
