ARG BASE_IMAGE
ARG RELEASE
ARG DRIVERS_VERSION
# SUSE builds the driver for the first kernel of a release, whose interface the later ones keep.
FROM ${BASE_IMAGE}:sles-${RELEASE}-${DRIVERS_VERSION}
ARG KERNEL_FULL_VERSION
RUN set -e; cd /opt/lib/modules; \
    [ -d "$KERNEL_FULL_VERSION" ] || mv ./*-default "$KERNEL_FULL_VERSION"
