name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    name: make ${{ matrix.targets }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        targets: [lint generate-check, test upgrade, e2e]
    env:
      E2E_CLUSTER: kind
      TARGETS: ${{ matrix.targets }}
    steps:
      - uses: actions/checkout@v5
        with:
          # apidiff and the upgrade tests build earlier releases.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - uses: mamba-org/setup-micromamba@v2
      - run: xargs make <<<"$TARGETS"
