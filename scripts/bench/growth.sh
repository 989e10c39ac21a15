#!/usr/bin/env bash
# The example server under steady load: the leak's measured rate against its true one, and the
# collector's private resident memory after a tenth of the run and at its end.
# Usage: growth.sh [SECONDS [FLAG...]], where the flags are for `collect`, such as --sample 512KiB.
set -euo pipefail
# shellcheck source=scripts/bench/common.sh
source "$(dirname "$0")/common.sh"

seconds=${1:-1200}
rate=${RATE:-1000}
[ -n "${SERVER:-}" ] || cargo build --quiet --release --manifest-path "$root/Cargo.toml" -p leaky-server
server=${SERVER:-$root/target/release/leaky-server}

"$alloc_flame" collect --every "$((seconds / 120 + 1))s" "${@:2}" -o "$scratch/profile.json" -- "$server" serve 2>"$scratch/log" &
collector=$!
until port=$(grep -oP 'listening on .*:\K\d+' "$scratch/log"); do kill -0 "$collector" && sleep 0.1; done
"$server" load "$port" "$((seconds + 2))" "$rate" >"$scratch/load" &
load=$!

resident_kib() { awk '/^RssAnon/ { print $2 }' "/proc/$collector/status"; }
sleep "$((seconds / 10))"
early=$(resident_kib)
sleep "$((seconds - seconds / 10))"
late=$(resident_kib)
wait "$load"
kill "$collector"
wait "$collector"

"$alloc_flame" sites "$scratch/profile.json" --metric growth --from "$((seconds / 2))" --to "$seconds" --format json |
  python3 -c '
import json, sys
sites, true_rate = json.load(sys.stdin)["sites"], float(sys.argv[1]) / 10 * 2000
for site in sites[0], max(sites, key=lambda site: site["function"].endswith("render")):
    print(site["function"], site["value"], "B/s,", site["trend"])
print("true rate", true_rate, "B/s; ratio", round(sites[0]["value"] / true_rate, 3))
' "$(cut -d' ' -f1 "$scratch/load")"
echo "collector: $early KiB after $((seconds / 10)) s, $late KiB after $seconds s; ratio $(quotient "$late" "$early")"
