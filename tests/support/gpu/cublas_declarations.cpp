// Checks gpuyard's declarations against the real header.

#include <cublas_v2.h>

#include "device/stream/blas.hpp"
#include "support/gpu/same_abi.hpp"

namespace {
using Calls = gpuyard::detail::BlasCalls;
CHECK_CALL(create, cublasCreate_v2)
CHECK_CALL(destroy, cublasDestroy_v2)
CHECK_CALL(sgemm, cublasSgemm_v2)
CHECK_CALL(get_vector, cublasGetVector)
static_assert(gpuyard::detail::cublas_as_is == CUBLAS_OP_N);
}  // namespace
