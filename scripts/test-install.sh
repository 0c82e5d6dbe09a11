#!/bin/sh
# Run by `make test-install`. Builds a fresh clone of the last commit, installs and packages it, deletes the
# clone, and puts both the installation and the unpacked package through tests/install.
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

git clone --quiet "file://$PWD" "$scratch/clone"
MAKEFLAGS= make -C "$scratch/clone" install package PREFIX="$scratch/installed"
mkdir "$scratch/unpacked"
tar --extract --file "$scratch"/clone/build/locogym-*.tar.gz --directory "$scratch/unpacked" --strip-components 1
rm -rf "$scratch/clone"

for prefix in installed unpacked; do
  LOCOGYM_TEST_PREFIX="$scratch/$prefix" python -B -m pytest -q tests/install
done
