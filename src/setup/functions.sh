# shellcheck shell=sh
# Each function first looks whether its work is done, so a second run goes on where the first
# stopped. Each change is journalled before it is made, for `gpuyard setup --undo`.
set -eu
umask 022
export LC_ALL=C DEBIAN_FRONTEND=noninteractive PATH="$PATH:/usr/sbin:/sbin"
state=/var/lib/gpuyard/setup
manager='' kernel='' extra_repository='' lists_are_fresh=''

say() { printf '%s\n' "$*" >&2; }
die() { say "gpuyard setup: $*" && exit 1; }
step() { say "==> $*"; }
has() { command -v "$1" >/dev/null; }

begin() {
  case ${GPUYARD_READ_ONLY:-0} in 0) ;; *) die "GPUYARD_READ_ONLY is set; refusing to change this machine" ;; esac
  [ "$(id -u)" = 0 ] || die "this needs root; run it with sudo"
  mkdir -p $state
  exec 9>$state/lock
  flock -n 9 || die "another set-up is running"
  touch $state/journal
}

# plan_is_for MANAGER MAJOR_VERSION [KERNEL]
plan_is_for() {
  manager=$1 kernel=${3:-$(uname -r)}
  has "$manager" || die "this plan is for a system with $manager; see --distribution"
  # shellcheck disable=SC1091
  release=$(. /etc/os-release && echo "${VERSION_ID:-$2}")
  [ "${release%%.*}" = "$2" ] || die "this plan is for release $2, not $release; see --distribution"
  # While an image is built, the running kernel is the builder's.
  if [ $# -lt 3 ] && [ ! -d "/lib/modules/$kernel" ]; then
    newest=$(find /lib/modules/ -mindepth 1 -maxdepth 1 -printf '%f\n' 2>/dev/null | sort -V | tail -n 1)
    kernel=${newest:-$kernel}
  fi
}

journal() {
  grep -qxF "$*" $state/journal && return
  printf '%s\n' "$*" >>$state/journal
  sync $state/journal
}

needs_reboot() { cat /proc/sys/kernel/random/boot_id >$state/reboot 2>/dev/null || true; }

make_folder() {
  [ -d "$1" ] && return
  make_folder "$(dirname "$1")"
  journal folder "$1"
  mkdir "$1"
}

# put_file PATH <CONTENTS. Keeps what it replaces, and a copy by which to tell later edits.
put_file() {
  cat >$state/draft
  [ -f "$1" ] && [ "$(cksum <$state/draft)" = "$(cksum <"$1")" ] && return
  make_folder "$(dirname "$1")"
  mkdir -p "$(dirname "$state/original$1")" "$(dirname "$state/written$1")"
  if { [ -e "$1" ] || [ -L "$1" ]; } && ! is_ours "$1"; then
    cp -a --backup=numbered "$1" "$state/original$1"
    sync
  fi
  cksum <$state/draft >>"$state/written$1"
  journal file "$1"
  case $1 in /etc/apt/* | *.repo) touch $state/sources-changed ;; esac
  cp $state/draft "$1.gpuyard-draft"
  sync "$1.gpuyard-draft"
  mv -f "$1.gpuyard-draft" "$1"
}

is_ours() { [ -f "$1" ] && grep -qsxF "$(cksum <"$1")" "$state/written$1"; }

# write_file PATH LINE...
write_file() {
  target=$1
  shift
  printf '%s\n' "$@" | put_file "$target"
  case $target in /etc/apt/*) lists_are_fresh='' ;; esac
}

fingerprints() {
  mkdir -p $state/gnupg && chmod 700 $state/gnupg
  gpg --homedir $state/gnupg --batch --show-keys --with-colons "$1" 2>/dev/null |
    awk -F: '$1 == "pub" { primary = 1 } $1 == "fpr" && primary { print $10; primary = 0 }' | sort -u
}

# trust_key URL FINGERPRINT PATH
trust_key() {
  if [ "$(fingerprints "$3")" != "$2" ]; then
    curl -fsSL --retry 3 --max-time 120 -o $state/key -- "$1" || die "cannot download $1"
    found=$(fingerprints $state/key)
    [ "$found" = "$2" ] || die "the key at $1 is ${found:-unreadable}, not $2; it was not installed"
    case $3 in
      *.gpg) gpg --homedir $state/gnupg --batch --yes --dearmor -o $state/keyring $state/key ;;
      *) cp $state/key $state/keyring ;;
    esac
    put_file "$3" <$state/keyring
  fi
  [ "$manager" = apt-get ] && return
  key_package=gpg-pubkey-$(printf %s "$2" | tail -c 8 | tr A-F a-f)
  rpm -q "$key_package" >/dev/null && return
  journal key "$key_package"
  rpm --import "$3"
}

installed_packages() {
  if has dpkg-query && [ "$manager" != dnf ] && [ "$manager" != zypper ]; then
    dpkg-query -W -f '${db:Status-Status} ${Package}\n' | awk '$1 != "not-installed" && $1 != "config-files" { print $2 }'
  else
    rpm -qa --qf '%{NAME}-%{VERSION}-%{RELEASE}.%{ARCH}\n'
  fi | sort -u
}

is_installed() {
  if [ "$manager" = apt-get ]; then
    dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed
  else
    rpm -q "$1" >/dev/null 2>&1 || rpm -q --whatprovides "$1" >/dev/null 2>&1
  fi
}

refresh_lists() {
  [ "$lists_are_fresh" ] || apt-get -o DPkg::Lock::Timeout=600 update || return
  lists_are_fresh=yes
}

is_offered() {
  case $manager in
    apt-get) refresh_lists && apt-get install --simulate "$1" >/dev/null 2>&1 ;;
    dnf) [ -n "$(dnf -q repoquery "$1")" ] ;;
    zypper) zypper --non-interactive --quiet search --match-exact "$1" >/dev/null ;;
  esac
}

# Amazon Linux names the packages of its newer kernels "kernel6.12" and so on.
kernel_package() { rpm -qf --qf '%{NAME}' "/boot/vmlinuz-$kernel"; }

# A distribution withdraws the headers of a kernel some time after it has replaced that kernel.
require_headers() {
  is_installed "$1" || is_offered "$1" 9>&- ||
    die "no repository offers $1, so no driver can be built for this kernel. Nothing was changed. Update the system, reboot into its new kernel, and run this again"
}

run_manager() {
  case $manager in
    apt-get)
      dpkg --configure -a || true # after a crash, or a module that failed to build
      refresh_lists || return
      apt-get -o DPkg::Lock::Timeout=600 install -y --no-remove --no-install-recommends "$@"
      ;;
    dnf) dnf install -y ${extra_repository:+"--enablerepo=$extra_repository"} "$@" ;;
    zypper) zypper --non-interactive install --auto-agree-with-licenses "$@" ;;
  esac
}

# Journals what the packages pull in as well. An upgrade of an rpm is not an addition.
add_packages() {
  installed_packages >$state/before
  [ "$manager" = apt-get ] || rpm -qa --qf '%{NAME}\n' >$state/names
  for package; do
    case $package in */* | *[=*]*) ;; *) is_installed "$package" || grep -qxF "$package" $state/before || journal package "$package" ;; esac
  done
  status=0
  run_manager "$@" 9>&- || status=$?
  for package in $(installed_packages | comm -13 $state/before -); do
    [ "$manager" = apt-get ] || ! grep -qxF "${package%-*-*}" $state/names || continue
    journal package "$package"
  done
  [ $status = 0 ] || die "$manager could not install $*. Fix the cause above, and run this again"
}

install_packages() {
  missing=''
  for package; do is_installed "$package" || missing="$missing $package"; done
  # shellcheck disable=SC2086 # names hold no spaces
  [ -z "$missing" ] || add_packages $missing
}

# As install_packages, but moves to the versions of a repository that has changed.
install_current() {
  if [ -e $state/sources-changed ]; then add_packages "$@"; else install_packages "$@"; fi
}

# install_driver MODULE PACKAGE...
install_driver() {
  module=$1
  shift
  [ ! -e $state/sources-changed ] || needs_reboot
  for package; do is_installed "$package" || needs_reboot; done
  install_current "$@"
  has dkms || return 0
  dkms status -k "$kernel" | grep -q "^$module.*installed" && return
  needs_reboot
  dkms autoinstall -k "$kernel" || true
  dkms status -k "$kernel" | grep -q "^$module.*installed" ||
    die "DKMS built no $module for $kernel; see make.log under /var/lib/dkms, and try another --driver-version"
}

# install_for_driver MODULE PACKAGE installs the package at exactly the module's version.
install_for_driver() {
  version=$(modinfo -k "$kernel" -F version "$1") || die "there is no $1 for $kernel, so the version of $2 is not known"
  case $manager in
    apt-get) dpkg-query -W -f '${db:Status-Status} ${Version}' "$2" 2>/dev/null | grep -qF "installed $version-" || add_packages "$2=$version-*" ;;
    dnf) install_packages "$2-$version" ;;
    zypper) is_installed "$2-$version" || add_packages "$2=$version" ;;
  esac
}

# install_if_offered NAME PACKAGE is for what the vendor does not build for every distribution.
install_if_offered() {
  is_installed "$1" && return
  if is_offered "$2" 9>&-; then add_packages "$2"; else say "No repository offers $2, so it is left out."; fi
}

# A service that needs the new driver cannot start before the reboot, and then starts at boot.
enable_service() {
  if ! systemctl is-enabled --quiet "$1" 2>/dev/null; then
    journal service "$1"
    systemctl enable "$1"
  fi
  systemctl is-active --quiet "$1" 2>/dev/null || systemctl start "$1" 2>/dev/null || needs_reboot
}

load_module_at_boot() {
  write_file "/etc/modules-load.d/gpuyard-$1.conf" "$1"
  modprobe "$1" 2>/dev/null || needs_reboot
}

enable_stream() {
  dnf -q module list --enabled "${1%%:*}" 2>/dev/null | grep -q " ${1#*:} " && return
  journal stream "${1%%:*}"
  dnf module enable -y "$1"
}

add_suse_module() {
  SUSEConnect --status | tr '}' '\n' | grep "\"${1%%/*}\"" | grep -q '"Registered"' && return
  journal suse-module "$1"
  SUSEConnect -p "$1"
}

add_group() {
  getent group "$1" >/dev/null && return
  journal group "$1"
  groupadd --system "$1"
}

# add_member USER GROUP
add_member() {
  id "$1" >/dev/null || die "there is no user $1"
  id -nG "$1" | tr ' ' '\n' | grep -qxF "$2" && return
  journal member "$1" "$2"
  gpasswd -a "$1" "$2"
}

# No udev runs while an image is built; the rules then take effect at boot.
reload_udev() {
  if has udevadm && udevadm control --reload 2>/dev/null; then
    udevadm trigger --subsystem-match=kfd --subsystem-match=drm || true
  fi
}

# The initial RAM disk holds a copy of modprobe.d.
rebuild_initramfs() {
  needs_reboot
  if has update-initramfs; then
    update-initramfs -u -k all
  elif has dracut; then
    dracut -f --regenerate-all
  fi
}

blacklist_module() {
  file=/etc/modprobe.d/gpuyard-blacklist-$1.conf
  [ -e "$file" ] || touch $state/initramfs-stale
  write_file "$file" "blacklist $1"
  [ -e $state/initramfs-stale ] || return 0
  rebuild_initramfs
  rm $state/initramfs-stale
}

finish() {
  rm -f $state/sources-changed
  if [ -e $state/reboot ] && [ "$(cat $state/reboot)" = "$(cat /proc/sys/kernel/random/boot_id 2>/dev/null)" ]; then
    say "Reboot when it suits you, and then run gpuyard doctor."
  else
    rm -f $state/reboot
    say "No reboot is needed. Run gpuyard doctor."
  fi
}
