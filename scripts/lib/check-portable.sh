#!/usr/bin/env bash
# usage: check-portable.sh DIRECTORY
# Fails unless every program and library under DIRECTORY needs only what Rocky 9 or the directory has.
set -euo pipefail
export LC_ALL=C

# The newest symbol versions of Rocky 9.0's glibc, libstdc++, libgcc, OpenSSL and zlib.
declare -A newest=([GLIBC]=2.34 [GLIBCXX]=3.4.29 [CXXABI]=1.3.13 [GCC]=7.0.0 [OPENSSL]=3.0.0 [ZLIB]=1.2.9)
system='^(ld-linux[-a-z0-9]*|libc|libm|libdl|libpthread|librt|libstdc\+\+|libgcc_s|libcrypto|libz)\.so\.'

files=0 faults=0
fault() {
  echo "$file $*" >&2
  faults=$((faults + 1))
}

while IFS= read -r -d '' file; do
  dynamic=$(readelf --dynamic "$file" 2>/dev/null | grep -E 'NEEDED|R(UN)?PATH') || continue
  files=$((files + 1))
  while read -r name; do
    [[ $name =~ $system || -n $(find "$1" -name "$name") ]] || fault "needs $name"
  done < <(sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' <<<"$dynamic")
  if grep -E 'PATH.*(\[|:)/' <<<"$dynamic" >/dev/null; then fault "searches an absolute directory"; fi
  if [[ ${file##*/} == gpuyard && $(nm -D "$file") != *pthread_cond_clockwait* ]]; then
    fault "waits by the wall clock; see cmake/portable.cmake"
  fi
  while IFS=_ read -r family version; do
    limit=${newest[$family]:-$version}
    printf '%s\n' "$version" "$limit" | sort -CV || fault "needs ${family}_$version"
  done < <(readelf --version-info "$file" | sed -n 's/.*  Name: \([^ ]*\)  Flags.*/\1/p' | sort -u)
done < <(find "$1" -type f -print0)

((files > 0)) || file=$1 fault "holds no program"
((faults == 0)) && echo "$files programs and libraries need no more than Rocky 9 has"
