// cuBLAS or hipBLAS on the double of its runtime, and so under that model's rules for the current
// device. GPUYARD_BLAS_DOUBLE is "abort", as rocBLAS does on a GPU that it lacks code for, or the
// number of the product that gets a wrong element.

#ifdef FOR_CUDA
#include <cuda.h>
#else
#include <hip/hip_runtime_api.h>
#endif

#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#ifdef FOR_CUDA
#define EXPORTED_AS(cuda, hip) __asm__(#cuda)
#else
#define EXPORTED_AS(cuda, hip) __asm__(#hip)
#endif

int create(void** handle) EXPORTED_AS(cublasCreate_v2, hipblasCreate);
int destroy(void* handle) EXPORTED_AS(cublasDestroy_v2, hipblasDestroy);
int sgemm(void* handle, int a_operation, int b_operation, int m, int n, int k, const float* alpha,
          const float* a, int lda, const float* b, int ldb, const float* beta, float* c, int ldc)
    EXPORTED_AS(cublasSgemm_v2, hipblasSgemm);
int get_vector(int count, int item_bytes, const void* from, int from_step, void* to, int to_step)
    EXPORTED_AS(cublasGetVector, hipblasGetVector);

namespace {

constexpr int failed = 13;
std::vector<float> product;  // reaches the device only when somebody waits for it
int products = 0;

#ifdef FOR_CUDA
constexpr int as_is = 0;
CUstream stream;
bool start() {
  return cuStreamCreate(&stream, 0) == 0;
}
bool download(void* to, const void* from, std::size_t bytes) {
  return cuMemcpyDtoHAsync(to, reinterpret_cast<CUdeviceptr>(from), bytes, stream) == 0 &&
         cuCtxSynchronize() == 0;
}
bool upload(void* to, void* from, std::size_t bytes) {
  return cuMemcpyHtoDAsync(reinterpret_cast<CUdeviceptr>(to), from, bytes, stream) == 0;
}
#else
constexpr int as_is = 111;
hipStream_t stream;
bool start() {
  return hipStreamCreateWithFlags(&stream, 0) == 0;
}
bool download(void* to, const void* from, std::size_t bytes) {
  return hipMemcpyDtoHAsync(to, const_cast<void*>(from), bytes, stream) == 0 &&
         hipDeviceSynchronize() == 0;
}
bool upload(void* to, void* from, std::size_t bytes) {
  return hipMemcpyHtoDAsync(to, from, bytes, stream) == 0;
}
#endif

std::string fault() {
  const char* text = std::getenv("GPUYARD_BLAS_DOUBLE");
  return text != nullptr ? text : "";
}

}  // namespace

int create(void** handle) {
  if (fault() == "abort") std::abort();
  *handle = &products;
  return start() ? 0 : failed;
}

int destroy(void* /*handle*/) {
  return 0;
}

int sgemm(void* handle, int a_operation, int b_operation, int m, int n, int k, const float* alpha,
          const float* a, int lda, const float* b, int ldb, const float* beta, float* c, int ldc) {
  if (handle != &products || a_operation != as_is || b_operation != as_is || *beta != 0)
    return failed;
  std::vector<float> left(static_cast<std::size_t>(lda) * k);
  std::vector<float> right(static_cast<std::size_t>(ldb) * n);
  if (!download(left.data(), a, left.size() * sizeof(float)) ||
      !download(right.data(), b, right.size() * sizeof(float))) {
    return failed;
  }
  product.assign(static_cast<std::size_t>(ldc) * n, 0);
  for (int column = 0; column < n; ++column) {
    for (int inner = 0; inner < k; ++inner) {
      for (int row = 0; row < m; ++row) {
        product[row + column * ldc] +=
            *alpha * left[row + inner * lda] * right[inner + column * ldb];
      }
    }
  }
  if (fault() == std::to_string(++products)) product.back() += 1;
  return upload(c, product.data(), product.size() * sizeof(float)) ? 0 : failed;
}

int get_vector(int count, int item_bytes, const void* from, int /*from_step*/, void* to,
               int /*to_step*/) {
  return download(to, from, static_cast<std::size_t>(count) * item_bytes) ? 0 : failed;
}
