ARG BASE_IMAGE
FROM ${BASE_IMAGE} AS builder
ARG KERNEL_FULL_VERSION
ARG DRIVERS_VERSION
ARG REPO_URL
ARG PACKAGE_REPO_URL
ARG GPG_KEY_URL
ARG RELEASE
ENV DEBIAN_FRONTEND=noninteractive
# amdgpu needs some of the kernel's own modules, which distributions package in different ways.
RUN set -e; . /etc/os-release; kernel=$KERNEL_FULL_VERSION; apt-get update; \
    if [ "$ID" = debian ]; then modules=linux-image-$kernel; else modules=linux-modules-$kernel; fi; \
    if apt-cache show "linux-modules-extra-$kernel" >/dev/null 2>&1; then modules="$modules linux-modules-extra-$kernel"; fi; \
    apt-get install -y --no-install-recommends autoconf automake build-essential ca-certificates \
      curl dkms kmod xz-utils zstd "linux-headers-$kernel" $modules
RUN set -e; mkdir -p /etc/apt/keyrings; \
    curl -fsSL -o /etc/apt/keyrings/amdgpu.asc "${GPG_KEY_URL:-$REPO_URL/rocm/rocm.gpg.key}"; \
    source=${PACKAGE_REPO_URL:-$REPO_URL/amdgpu/$DRIVERS_VERSION/ubuntu}; \
    case $source in *" "*) ;; *) source="$source $RELEASE main" ;; esac; \
    echo "deb [arch=amd64 signed-by=/etc/apt/keyrings/amdgpu.asc] $source" \
      >/etc/apt/sources.list.d/amdgpu.list; \
    apt-get update; mkdir /packages; cd /packages; \
    apt-get download amdgpu-dkms amdgpu-dkms-firmware; \
    for package in *.deb; do dpkg-deb -x "$package" /unpacked; done; \
    cp -a /unpacked/usr/src/amdgpu-* /usr/src/; \
    mkdir /firmware; cp -a "$(find /unpacked -type d -path '*/firmware/updates/amdgpu')/." /firmware
RUN set -e; source=$(cd /usr/src; echo amdgpu-*); \
    dkms install --force -m amdgpu -v "${source#amdgpu-}" -k "$KERNEL_FULL_VERSION"
