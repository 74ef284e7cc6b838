name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write
  packages: write

jobs:
  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      VERSION: ${{ github.ref_name }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - uses: mamba-org/setup-micromamba@v2
      - name: Name the image, for the chart and the push alike
        run: echo "OPERATOR_REPOSITORY=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
      - name: Build the plugin archives, the chart and their checksums
        run: make dist
      - uses: docker/setup-buildx-action@v3
      - name: Push the operator's image for both architectures
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx build --push --platform linux/amd64,linux/arm64 --build-arg VERSION \
            --tag "$OPERATOR_REPOSITORY:$VERSION" .
      - name: Draft the release
        run: gh release create "$VERSION" --draft --verify-tag --generate-notes dist/*
