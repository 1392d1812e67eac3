#include "prove/workloads/matrix_product.hpp"
#include "task.hpp"

namespace gpuyard::tasks {

void try_blas(const Json& request) {
  end_with_caller();
  proving::try_blas(request);
  send_reply(Json::object());
}

}  // namespace gpuyard::tasks
