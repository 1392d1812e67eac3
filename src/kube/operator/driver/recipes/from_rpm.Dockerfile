ARG KERNEL_FULL_VERSION
ARG DRIVERS_VERSION
ARG REPO_URL
ARG PACKAGE_REPO_URL
ARG GPG_KEY_URL
# AMD has kept the driver under el/9.4, rhel/9.4 and el/9, depending on its version. dkms comes from
# Fedora's server only if neither that repository nor the image's own have it, so a mirror is enough.
# Both go in without their dependencies, which would bring another kernel.
RUN set -e; . /etc/os-release; \
    release=$(echo "$KERNEL_FULL_VERSION" | sed -nE 's/.*\.el([0-9]+)_([0-9]+).*/\1.\2/p'); \
    [ -n "$release" ] || release=$VERSION_ID; major=${release%%.*}; \
    base=$REPO_URL/amdgpu/${DRIVERS_VERSION#el*-}; repository=$PACKAGE_REPO_URL; tried=; \
    for path in "el/$release" "rhel/$release" "el/$major"; do \
      [ -z "$repository" ] || break; \
      url=$base/$path/main/x86_64; tried="$tried $url"; \
      if curl -fsSL --retry 3 -o /dev/null "$url/repodata/repomd.xml"; then repository=$url; fi; \
    done; \
    [ -n "$repository" ] || { echo "there is no driver $DRIVERS_VERSION at:$tried" >&2; exit 1; }; \
    dnf install -y autoconf automake dnf-plugins-core findutils kmod python3 which xz; \
    rpm --import "${GPG_KEY_URL:-$REPO_URL/rocm/rocm.gpg.key}"; \
    download() { dnf download --destdir /packages --repofrompath "$@"; }; \
    download "amdgpu,$repository" --repo amdgpu amdgpu-dkms amdgpu-dkms-firmware; \
    epel=https://dl.fedoraproject.org/pub/epel; \
    for key in /etc/pki/rpm-gpg/*; do rpm --import "$key" || true; done; \
    download "amdgpu,$repository" dkms || \
      download "epel-dkms,$epel/$major/Everything/x86_64" --repo epel-dkms dkms; \
    rpm --checksig /packages/dkms-*.rpm || rpm --import "$epel/RPM-GPG-KEY-EPEL-$major"; \
    rpm --define '_pkgverify_level signature' --install --nodeps --noscripts /packages/*.rpm; \
    cp -a /lib/firmware/updates/amdgpu /firmware
RUN set -e; source=$(cd /usr/src; echo amdgpu-*); \
    dkms install --force -m amdgpu -v "${source#amdgpu-}" -k "$KERNEL_FULL_VERSION" \
      --kernelsourcedir "/usr/src/kernels/$KERNEL_FULL_VERSION"
