#pragma once

// Where results will go is tried before the work, so that hours are not lost to a slip in a path.
// Both throw InputError.

#include <filesystem>
#include <string_view>

namespace gpuyard::cli {

/// Makes the folder of --out.
void prepare_folder(const std::filesystem::path& folder);

/// `what` is such as "the record".
void require_writable(const std::filesystem::path& file, std::string_view what);

}  // namespace gpuyard::cli
