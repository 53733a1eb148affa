#!/bin/sh
# usage: archive.sh FOLDER [DAYS]
# Moves files that are older than DAYS into FOLDER/Archive/<year>-<month>. Deletes and replaces nothing.
set -eu
cd "${1:?usage: archive.sh FOLDER [DAYS]}"
minutes=$((${2:-30} * 24 * 60))
moved=0
for file in ./*; do
  case $file in *.crdownload | *.part | *.download) continue ;; esac
  [ -n "$(find "$file" -prune -type f -mmin "+$minutes" 2>/dev/null)" ] || continue
  shelf=Archive/$(date -r "$file" +%Y-%m)
  mkdir -p "$shelf"
  name=${file#./}
  target=$shelf/$name
  copy=1
  while [ -e "$target" ] || [ -L "$target" ]; do
    copy=$((copy + 1))
    target="$shelf/($copy) $name"
  done
  mv -n "$file" "$target"
  printf '%s -> %s\n' "$name" "$target"
  moved=$((moved + 1))
done
echo "Archived $moved."
