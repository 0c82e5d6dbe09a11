#!/bin/sh
# Usage: test-wheel.sh PYTHON. Run by `make test-wheel` and `make test-install`.
# In a fresh virtual environment with pip's torch 2.11, installs the last commit from a wheel and then from its
# git URL, and puts each through tests/install/from_pip.py.
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export LOCOGYM_TEST_VENV="$scratch/venv"
as_user() { env MAKEFLAGS= PATH="$LOCOGYM_TEST_VENV/bin:${PATH#*:}" "$@"; }

"$1" -m venv "$LOCOGYM_TEST_VENV"
as_user pip install --quiet 'torch==2.11.*'

git clone --quiet "file://$PWD" "$scratch/clone"
as_user make -C "$scratch/clone" wheel
mv "$scratch"/clone/dist/*.whl "$scratch"
rm -rf "$scratch/clone"
[ -n "$(find "$scratch"/*.whl -size -40000000c)" ] || { echo "the wheel is over 40 MB" >&2; exit 1; }
as_user pip install --quiet "$scratch"/*.whl
python -B -m pytest -q tests/install/from_pip.py

as_user pip uninstall --quiet --yes locogym
as_user pip install --quiet "git+file://$PWD"
python -B -m pytest -q tests/install/from_pip.py
