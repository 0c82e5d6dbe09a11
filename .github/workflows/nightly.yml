# Checks bytes, loss and speed against results/baselines/nightly.json (docs/leaderboard.md).
name: nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  regress:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    env:
      LOCOGYM_DB: history/locogym.db
    steps:
      - uses: actions/checkout@v4
      - run: mkdir history

      # A cache entry cannot be replaced, so each night saves a new one and restores the latest.
      - uses: actions/cache/restore@v4
        with:
          path: history
          key: regress-history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: regress-history-
      - run: make nightly
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() }}
        with:
          path: history
          key: regress-history-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: regress
          path: locogym-regress
