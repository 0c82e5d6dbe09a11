#!/bin/sh
# Run by `make lint`, which puts the tools on PATH. With --fix it only runs the formatters, in place.
set -eu

source_folders="harness strategies models datasets results tests benchmarks"
cpp_files() { find $source_folders -name '*.cpp' -o -name '*.hpp'; }

if [ "${1:-}" = --fix ]; then
  cpp_files | xargs clang-format -i
  ruff check --quiet --select I --fix .
  ruff format --quiet .
  exit
fi

cpp_files | xargs clang-format --dry-run --Werror
ruff check .
ruff format --check .
mypy --cache-dir "$BUILD/mypy"
python scripts/tidy.py "$BUILD" "$JOBS"
