#!/usr/bin/env bash
# usage: build-firedrake.sh PREFIX VERSION PETSC_VERSION
# Installs Firedrake from PyPI on conda-forge's PETSc, for the slow tests. Needs micromamba.
set -euo pipefail
prefix=$1 version=$2 petsc=$3

micromamba create --log-level error --yes --override-channels --channel conda-forge \
  --prefix "$prefix" python=3.11 pip "petsc=$petsc=real*" "petsc4py=$petsc" openmpi mpi4py \
  numpy scipy cython pybind11 setuptools pkg-config

# conda-forge's MPI wrappers call conda-forge's compilers. The system's will do.
export PATH=$prefix/bin:$PATH PETSC_DIR=$prefix OMPI_CC=gcc OMPI_CXX=g++ OMPI_FC=gfortran
pip_install() { "$prefix/bin/pip" install --quiet --disable-pip-version-check "$@"; }
pip_install firedrake-rtree libsupermesh petsctools pkgconfig rtree hatchling pytest
# An isolated build would compile a second petsc4py. The source package holds C that was generated
# for a newer NumPy than this Python has.
CYTHON_FORCE_REGEN=1 CFLAGS=-O0 pip_install --no-build-isolation "firedrake==$version"
