#!/usr/bin/env bash
# Runs a pip command that builds edge0. Shows how far it is, and its whole output only if it fails.
set -euo pipefail
log=$(mktemp)
trap 'rm -f "$log"' EXIT

show_steps() {
    local step='^(\[[ 0-9/%]+\] |Collecting |Installing )' line
    while read -r line; do
        [[ $line =~ $step ]] || continue
        if [ -t 1 ]; then printf '\r\033[K%.79s' "$line"; else echo "$line"; fi
    done
    if [ -t 1 ]; then printf '\r\033[K'; fi
}

echo "Building edge0. The first time, this takes a few minutes."
"$@" --verbose 2>&1 | tee "$log" | show_steps || { cat "$log" >&2; exit 1; }
