# shellcheck shell=bash
# Shared by quickstart and the scripts that it calls.

has() { command -v "$1" >/dev/null 2>&1; }

step() {
  if [ -t 1 ]; then printf '\n\033[1m%s\033[0m\n' "$1"; else printf '\n== %s\n' "$1"; fi
}

fail() {
  echo "quickstart: $1" >&2
  exit 1
}
