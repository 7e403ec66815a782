# Tests every push and pull request. A tag such as v0.2.0 also publishes a release.
# docs/CONTRIBUTING.md lists the settings that publishing needs.
name: Test and release

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: scripts/test

  release:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    environment: release
    permissions:
      contents: write
      id-token: write
      packages: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag is the version
        run: |
          grep -qxF "VERSION = ${GITHUB_REF_NAME#v}" Makefile
          echo "VERSION=${GITHUB_REF_NAME#v}" >>"$GITHUB_ENV"
      - name: Build for both architectures
        env:
          MAINTAINER: ${{ vars.MAINTAINER }}
        run: |
          make deb dist wheel
          make VARIANT=arm64 deb dist wheel
          mkdir build/files build/wheels
          cp build/*.whl build/wheels
          cp build/*.whl build/*.deb build/agent-init-"$VERSION"-* build/files
          cd build/files
          rm -- *.sha256
          sha256sum -- * >../SHA256SUMS
      - name: Publish the image
        env:
          IMAGE: ${{ vars.IMAGE }}
          LOGIN: ${{ vars.REGISTRY_USER || github.actor }}
          TOKEN: ${{ secrets.REGISTRY_TOKEN || github.token }}
        run: |
          docker login --username "$LOGIN" --password-stdin "${IMAGE%%/*}" <<<"$TOKEN"
          docker buildx create --use
          docker buildx build --push --platform linux/amd64,linux/arm64 \
            --file docker/release.Dockerfile --build-arg "VERSION=$VERSION" \
            --tag "$IMAGE:$VERSION" --tag "$IMAGE:latest" build/files
      - name: Publish the binaries and packages
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes build/files/* build/SHA256SUMS
      - name: Publish the wheels
        uses: pypa/gh-action-pypi-publish@release/v1
        with:
          packages-dir: build/wheels
