# Builds the release archive, and attaches it to a draft release of the tag.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  archive:
    runs-on: ubuntu-latest
    # The program needs a C library as new as the one that it was built with.
    container: rust:1-bookworm
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Build
        shell: bash
        run: |
          archive=$(scripts/release-archive.sh dist)
          if [[ $archive != "dist/alloc-flame-${GITHUB_REF_NAME#v}-"* ]]; then
            echo "$archive is not version $GITHUB_REF_NAME; correct the tag, or the version in Cargo.toml" >&2
            exit 1
          fi
          cd dist
          sha256sum -- *.tar.gz >SHA256SUMS
      - uses: actions/upload-artifact@v7
        with:
          name: archive
          path: dist
          if-no-files-found: error

  release:
    needs: archive
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: archive
          path: dist
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/*
