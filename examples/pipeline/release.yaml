# A GitHub Actions workflow that publishes a signed release for each version tag.
# Put it in .github/workflows/ of a repository with a blueprint and a lock. Commit vendor.pub.
# Keep the private key and its password as secrets of an environment named release, and let
# only version tags deploy to that: any branch's workflow can read the repository's own secrets.
name: release
on:
  push:
    tags: ["v*"]
permissions: {contents: read, packages: write}
jobs:
  release:
    runs-on: ubuntu-latest
    environment: release
    env:
      PREFIX: oci://ghcr.io/acme
      VERSION: ${{ github.ref_name }}
      BUNDLE_USERNAME: ${{ github.actor }}
      BUNDLE_PASSWORD: ${{ secrets.GITHUB_TOKEN }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-go@v5
        with: {go-version: "1.26", cache: false}
      - run: go install github.com/bundle/bundle/cmd/bundle@latest
      - name: Push, and fail if the lock is stale
        env:
          SIGNING_KEY: ${{ secrets.SIGNING_KEY }}
          COSIGN_PASSWORD: ${{ secrets.SIGNING_KEY_PASSWORD }}
        run: |
          ref=$(bundle push . "$PREFIX" --key env://SIGNING_KEY --version "$VERSION" --locked)
          bundle export "$ref" --key vendor.pub -o release.tar
          bundle inspect release.tar --key vendor.pub --sbom > release.cdx.json
      - uses: actions/upload-artifact@v4
        with: {name: release, path: release.*}
