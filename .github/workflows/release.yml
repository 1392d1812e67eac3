# A tag such as v0.2.0 publishes the image, the chart and the OLM bundle to the repository's
# own packages.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read
  packages: write

jobs:
  kubernetes:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - name: Check the tag against the project and the chart
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -F "project(gpuyard VERSION $version " CMakeLists.txt
          grep -Fx "version: $version" deploy/helm/gpuyard/Chart.yaml
          grep -Fx "appVersion: $version" deploy/helm/gpuyard/Chart.yaml
          echo "VERSION=$version" >>"$GITHUB_ENV"
          echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: |
          podman login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      - name: Publish the image
        run: |
          podman build --tag "$IMAGE:$VERSION" .
          podman run --rm --user 65532 "$IMAGE:$VERSION" gpuyard-kube --version
          podman push --digestfile "$RUNNER_TEMP/digest" "$IMAGE:$VERSION"
      - name: Publish the OLM bundle
        run: |
          scripts/olm-bundle "$IMAGE@$(cat "$RUNNER_TEMP/digest")" "$RUNNER_TEMP/olm"
          podman build --tag "$IMAGE-bundle:$VERSION" "$RUNNER_TEMP/olm"
          podman push "$IMAGE-bundle:$VERSION"
      - name: Publish the chart, which then knows its image
        run: |
          sed -i "s|^  repository: .*|  repository: $IMAGE|" deploy/helm/gpuyard/values.yaml
          helm package deploy/helm/gpuyard --destination "$RUNNER_TEMP"
          helm push "$RUNNER_TEMP/gpuyard-$VERSION.tgz" "oci://$IMAGE/charts"
