#include "device/stream/blas.hpp"

#include <fmt/format.h>

#include "base/shared_library.hpp"
#include "device/stream/compiler.hpp"
#include "device/stream/device.hpp"

namespace gpuyard::detail {
namespace {

BlasCalls load(Api api) {
  if (api == Api::opencl) throw Unavailable("OpenCL has no matrix library");
  const bool cuda = api == Api::cuda;
  const auto library = SharedLibrary::open(
      cuda ? toolkit_candidates({"libcublas.so.13", "libcublas.so.12", "libcublas.so.11"},
                                {"CUDA_HOME", "CUDA_PATH"}, "/usr/local/cuda*")
           : toolkit_candidates({"libhipblas.so", "libhipblas.so.3", "libhipblas.so.2",
                                 "libhipblas.so.1", "libhipblas.so.0"},
                                {"ROCM_PATH", "HIP_PATH"}, "/opt/rocm*"));
  if (library.is(Absence::Cause::missing)) throw Unavailable("it is not installed");
  BlasCalls calls{};
  library->bind(calls.create, cuda ? "cublasCreate_v2" : "hipblasCreate");
  library->bind(calls.destroy, cuda ? "cublasDestroy_v2" : "hipblasDestroy");
  library->bind(calls.sgemm, cuda ? "cublasSgemm_v2" : "hipblasSgemm");
  library->bind(calls.get_vector, cuda ? "cublasGetVector" : "hipblasGetVector");
  return calls;
}

const StreamDevice& owner_of(const Buffer& buffer) {
  return static_cast<const StreamDevice&>(*buffer.memory()->device);
}

float* floats(const Buffer& buffer) {
  return static_cast<float*>(buffer.address());
}

}  // namespace

Blas::Blas(const Device& device, const Buffer& buffer)
    : device_(device), calls_(load(device.info().id.api)) {
  const StreamDevice::Current current(owner_of(buffer));
  check(calls_.create(&handle_), "start");
}

Blas::~Blas() {
  calls_.destroy(handle_);
}

std::string_view Blas::name_for(Api api) {
  return api == Api::cuda ? "cuBLAS" : "hipBLAS";
}

void Blas::multiply(const Buffer& c, const Buffer& a, const Buffer& b, int n) {
  const int as_is = device_.info().id.api == Api::cuda ? cublas_as_is : hipblas_as_is;
  const float one = 1;
  const float zero = 0;
  const StreamDevice::Current current(owner_of(c));
  // BLAS stores columns, and so sees each matrix transposed.
  check(calls_.sgemm(handle_, as_is, as_is, n, n, n, &one, floats(b), n, floats(a), n, &zero,
                     floats(c), n),
        "multiply");
  // The library works in the default stream, for which this copy waits and no queue does.
  float first = 0;
  check(calls_.get_vector(1, sizeof(first), floats(c), 1, &first, 1), "finish a product");
}

void Blas::check(int status, std::string_view action) const {
  if (status == 0) return;
  const DeviceId& id = device_.info().id;
  throw Error(fmt::format("{} cannot {} on {}: status {}", name_for(id.api), action, to_string(id),
                          status));
}

}  // namespace gpuyard::detail
