#include "solve/io/files.hpp"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <functional>

#include "base/file.hpp"
#include "base/text.hpp"
#include "solve/io/memory.hpp"

namespace gpuyard::solve {
namespace {

constexpr std::size_t block_bytes = 1U << 20U;

/// Throws unless a file of this size can be read. Text is held twice while it is normalised.
void require_room(std::uint64_t bytes, std::uint64_t usable_bytes) {
  if (bytes > max_file_bytes) {
    throw InputError(
        fmt::format("it is larger than the limit of {}", format_bytes(max_file_bytes)));
  }
  if (3 * bytes > usable_bytes) {
    throw InputError(
        fmt::format("reading it needs at least {} of memory, and this process may use {}",
                    format_bytes(3 * bytes), format_bytes(usable_bytes)));
  }
}

/// Reads a file, compressed or not. If it is longer than one block, `check_header` first gets its
/// header, so that a wrong or oversized file is refused before the rest is read.
std::string read_inflated(const std::filesystem::path& path,
                          const std::function<void(const Listing&)>& check_header) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(::gzopen(path.c_str(), "rbe"), ::gzclose);
  if (!file) throw InputError(errno_text(errno));
  const std::uint64_t usable_bytes = usable_memory_bytes();
  std::string bytes;
  std::string block(block_bytes, '\0');
  while (true) {
    const int count = ::gzread(file.get(), block.data(), static_cast<unsigned>(block.size()));
    int status = Z_OK;
    ::gzerror(file.get(), &status);
    if (status == Z_ERRNO) throw InputError(errno_text(errno));
    if (status != Z_OK) throw InputError("its gzip data is truncated or damaged");
    if (count <= 0) return bytes;
    if (bytes.size() == block_bytes) {
      check_header(parse_listing(bytes, Extent::header));
      std::error_code not_regular;
      const std::uint64_t size = std::filesystem::file_size(path, not_regular);
      if (!not_regular) require_room(size, usable_bytes);
    }
    require_room(bytes.size() + static_cast<std::size_t>(count), usable_bytes);
    bytes.append(block, 0, static_cast<std::size_t>(count));
    // No format starts with a block of NULs, and a device file may never end.
    if (bytes.find_first_not_of('\0') == std::string::npos) throw InputError("it holds only NULs");
  }
}

template <class Use>
auto with_listing(const std::filesystem::path& path,
                  const std::function<void(const Listing&)>& check_header, Use use) try {
  Listing listing = parse_listing(read_inflated(path, check_header));
  check_header(listing);
  return use(listing);
} catch (const InputError& error) {
  throw InputError(fmt::format("{}: {}", path.native(), error.what()));
}

void check_matrix_header(const Listing& listing) {
  if (listing.is_table) throw InputError(listing.shape_at + std::string(unknown_format));
  if (listing.rows != listing.columns) {
    throw InputError(fmt::format("{}the matrix is not square: {} by {}", listing.shape_at,
                                 listing.rows, listing.columns));
  }
  // A symmetric file lists about half of its entries.
  const std::size_t entries = std::max(listing.promised_entries, listing.entries.size());
  if (listing.rows > std::max<std::size_t>(2 * entries, 1U << 20U)) {
    throw InputError(
        fmt::format("{}the matrix is singular, because it has more rows ({}) than entries ({})",
                    listing.shape_at, listing.rows, entries));
  }
  require_memory_for(listing.rows, entries, listing.shape_at);
}

}  // namespace

Listing parse_listing(std::string_view bytes, Extent extent) {
  if (auto listing = parse_petsc_binary(bytes, extent)) return std::move(*listing);
  std::string text = normalize_text(bytes);
  // Text that was copied from a web page has no-break spaces.
  for (std::size_t at = 0; (at = text.find("\u00a0", at)) != std::string::npos;) {
    text.replace(at, 2, "  ");
  }
  // The first bytes may end in the middle of a line.
  if (extent == Extent::header) text.resize(std::min(text.size(), text.rfind('\n')));
  return parse_matrix_market(text, extent);
}

System read_system(const std::filesystem::path& path) {
  return with_listing(path, check_matrix_header, [](Listing& listing) {
    return System{from_entries(listing.rows, listing.columns, listing.entries),
                  std::move(listing.right_hand_side)};
  });
}

Csr read_matrix(const std::filesystem::path& path) {
  return read_system(path).matrix;
}

std::vector<std::vector<double>> read_vectors(const std::filesystem::path& path, std::size_t rows) {
  const auto any_header = [](const Listing& /*header*/) {};
  return with_listing(path, any_header, [=](Listing& listing) {
    if (listing.right_hand_side.size() == rows) {
      return std::vector<std::vector<double>>{std::move(listing.right_hand_side)};
    }
    const bool one_row = listing.rows == 1 && listing.columns == rows;
    if (!one_row && (listing.rows != rows || listing.columns > 64)) {
      throw InputError(
          fmt::format("{}it is {} by {}, but the matrix needs vectors of {}, at most 64",
                      listing.shape_at, listing.rows, listing.columns, rows));
    }
    std::vector vectors(one_row ? 1 : listing.columns, std::vector<double>(rows));
    for (const auto& [row, column, value] : listing.entries) {
      (one_row ? vectors[0][column] : vectors[column][row]) += value;
    }
    return vectors;
  });
}

std::string format_vector(std::span<const double> values) {
  std::string text = fmt::format("%%MatrixMarket matrix array real general\n{} 1\n", values.size());
  for (const double value : values) fmt::format_to(std::back_inserter(text), "{}\n", value);
  return text;
}

}  // namespace gpuyard::solve
