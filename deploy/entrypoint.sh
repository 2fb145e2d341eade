#!/bin/sh
# Runs `stitch` with the machine code that the image's build has compiled.
set -eu
built=${BUILT_CACHE_DIR:-/opt/compiled}

# The code must not depend on the processor that built it. On x86, polars needs this level too.
case $(uname -m) in x86_64) NUMBA_CPU_NAME=x86-64-v3 ;; *) NUMBA_CPU_NAME=generic ;; esac
export NUMBA_CPU_NAME NUMBA_CPU_FEATURES=

# numba reads only from a folder that it can also write to. It names each folder in there with a hash of 40 digits.
if [ -f "$built/build" ] && ! cmp -s "$built/build" "$NUMBA_CACHE_DIR/build"; then
  rm -rf "$NUMBA_CACHE_DIR/build" "$NUMBA_CACHE_DIR"/*_????????????????????????????????????????
  mkdir -p "$NUMBA_CACHE_DIR"
  cp -R "$built"/*_* "$NUMBA_CACHE_DIR"
  cp "$built/build" "$NUMBA_CACHE_DIR"
fi
exec stitch "$@"
