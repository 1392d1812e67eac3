#include "petsc/tools/recipe.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "host/machine.hpp"
#include "node/host.hpp"
#include "node/vendor.hpp"

namespace gpuyard::petsc_tools {
namespace {

std::string choose_backend(const Inventory& inventory) {
  std::set<std::string> apis;
  for (const Gpu& gpu : inventory.gpus) {
    const std::string_view api = node::traits_of(gpu.vendor).compute_api;
    if (api == "hip" || api == "cuda") apis.emplace(api);
  }
  if (apis.size() > 1) {
    throw InputError(
        "this node has GPUs of both vendors, but a build of PETSc supports only one; choose it "
        "with --gpu-arch hip or --gpu-arch cuda");
  }
  return apis.empty() ? "none" : *apis.begin();
}

std::vector<std::string> architectures_of(const Inventory& inventory, std::string_view api) {
  std::set<std::string> found;
  for (const Gpu& gpu : inventory.gpus) {
    if (node::traits_of(gpu.vendor).compute_api == api && gpu.arch) found.insert(*gpu.arch);
  }
  return {found.begin(), found.end()};
}

/// These words go into a script, and a snapshot's come from elsewhere.
void require_architectures(const Recipe& recipe) {
  const std::string stem = recipe.backend == "hip" ? "gfx" : "sm_";
  const char* example = recipe.backend == "hip" ? "gfx942" : "sm_90";
  if (recipe.architectures.empty()) {
    throw InputError(fmt::format(
        "this node does not report its {} architecture; give a snapshot of one that does "
        "with --root, or name it, as in --target {}",
        recipe.backend, example));
  }
  for (const auto& name : recipe.architectures) {
    if (!name.starts_with(stem) || !parse_integer<std::uint16_t>(name.substr(stem.size()), 16)) {
      throw InputError(fmt::format("'{}' is not a valid {} architecture; an example is {}", name,
                                   recipe.backend, example));
    }
  }
}

void add_system_packages(Recipe& recipe, const Root& root) {
  const std::string family = host::read_os_release(root, "ID").value_or("") +
                             host::read_os_release(root, "ID_LIKE").value_or("");
  if (contains(family, "suse")) {
    recipe.package_manager = "zypper";
    recipe.packages = {"gcc-c++", "gcc-fortran",    "make",
                       "python3", "openmpi4-devel", "openblas-devel"};
    recipe.environment = {{"PATH", "/usr/lib64/mpi/gcc/openmpi4/bin:$PATH"}};
  } else if (contains(family, "rhel") || contains(family, "fedora")) {
    recipe.package_manager = "dnf";
    recipe.packages = {"gcc-c++", "gcc-gfortran",  "make",
                       "python3", "openmpi-devel", "openblas-devel"};
    recipe.environment = {{"PATH", "/usr/lib64/openmpi/bin:$PATH"}};
  } else {
    recipe.package_manager = "apt-get";
    recipe.packages = {"g++", "gfortran", "make", "python3", "libopenmpi-dev", "libopenblas-dev"};
  }
}

void add_toolkit(Recipe& recipe, const char* variable, const std::string& directory,
                 const std::string& architectures) {
  const std::string& name = recipe.backend;
  recipe.environment.insert(recipe.environment.end(),
                            {{variable, directory}, {"PATH", directory + "/bin:$PATH"}});
  recipe.configure_options.insert(
      recipe.configure_options.end(),
      {fmt::format("--with-{}=1", name), fmt::format("--with-{}-dir={}", name, directory),
       fmt::format("--with-{}-arch={}", name, architectures),
       fmt::format("--{}OPTFLAGS=-O3", to_upper(name))});
  recipe.run_options = {"-pc_type", "offload", "-pc_offload_mat_type",
                        name == "hip" ? "aijhipsparse" : "aijcusparse"};
}

}  // namespace

Recipe make_recipe(const Root& root, const Inventory& inventory, const std::string& backend,
                   std::vector<std::string> architectures) {
  Recipe recipe{.backend = backend == "auto" ? choose_backend(inventory) : backend,
                .configure_options = {"--with-debugging=0", "--with-shared-libraries=1",
                                      "--COPTFLAGS=-O3", "--CXXOPTFLAGS=-O3", "--FOPTFLAGS=-O3"}};
  add_system_packages(recipe, root);
  if (recipe.backend == "none") return recipe;

  const bool hip = recipe.backend == "hip";
  recipe.architectures = architectures.empty() ? architectures_of(inventory, recipe.backend)
                                               : std::move(architectures);
  require_architectures(recipe);
  if (hip) {
    recipe.packages.emplace_back("rocm-hip-sdk");
    add_toolkit(recipe, "ROCM_PATH", "/opt/rocm", join(recipe.architectures, ","));
    return recipe;
  }
  std::vector<std::string> numbers = recipe.architectures;
  for (auto& number : numbers) number.erase(0, 3);
  // CUDA 13 has dropped every GPU before Turing.
  const bool old = std::ranges::any_of(
      numbers, [](const auto& number) { return parse_integer<int>(number) < 75; });
  recipe.packages.emplace_back(old ? "cuda-toolkit-12-9" : "cuda-toolkit");
  add_toolkit(recipe, "CUDA_HOME", "/usr/local/cuda", join(numbers, ","));
  return recipe;
}

std::string recipe_text(const Recipe& recipe) {
  std::string text =
      recipe.backend == "none"
          ? "# A PETSc for the host alone. The plugin offloads from it all the same.\n"
          : fmt::format(
                "# A PETSc for {}. Its toolkit is in the vendor's repository: see `gpuyard "
                "setup`.\n",
                join(recipe.architectures, ", "));
  text += fmt::format("sudo {} install {}\n", recipe.package_manager, join(recipe.packages, " "));
  for (const auto& [name, value] : recipe.environment)
    text += fmt::format("export {}=\"{}\"\n", name, value);
  text +=
      fmt::format("./configure {}\nmake all check\n", join(recipe.configure_options, " \\\n  "));
  if (!recipe.run_options.empty()) {
    text += fmt::format("# Then run scripts/build-petsc-plugin, and use: {}\n",
                        join(recipe.run_options, " "));
  }
  return text;
}

}  // namespace gpuyard::petsc_tools
