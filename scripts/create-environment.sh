#!/bin/sh
# Usage: create-environment.sh ENVIRONMENT.yml FOLDER
# Creates the conda-forge environment with micromamba, mamba or conda. With none on PATH, it fetches
# micromamba from its makers' release and checks it against a pinned SHA-256. It needs no root.
set -eu

specification=$1
folder=$2
micromamba_release=2.9.0-0
micromamba_sha256=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3

give_up() {
  echo "locogym: $1" >&2
  echo "Install micromamba (https://mamba.readthedocs.io), mamba or conda, put it on PATH, and run make again." >&2
  exit 2
}

fetch_micromamba() {
  [ "$(uname -sm)" = "Linux x86_64" ] || give_up "no pinned micromamba for $(uname -sm)."
  address=https://github.com/mamba-org/micromamba-releases/releases/download/$micromamba_release/micromamba-linux-64
  echo "Fetching micromamba $micromamba_release" >&2
  curl --fail --location --silent --show-error --retry 2 --connect-timeout 20 --output "$1" "$address" ||
    give_up "could not download $address."
  echo "$micromamba_sha256  $1" | sha256sum --check --status ||
    give_up "the download of $address does not have the expected SHA-256, so it was not run."
  chmod +x "$1"
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
tool=$(command -v micromamba || command -v mamba || command -v conda || true)
if [ -z "$tool" ]; then
  tool=$scratch/micromamba
  fetch_micromamba "$tool"
fi

echo "Creating the environment in $folder; this takes some minutes" >&2
rm -rf "$folder"
case $tool in
*micromamba) "$tool" create --yes --prefix "$folder" --file "$specification" >/dev/null ;;
*) CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$tool" env create --quiet --prefix "$folder" --file "$specification" ;;
esac
