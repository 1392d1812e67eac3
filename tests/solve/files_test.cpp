#include "solve/io/files.hpp"

#include <rapidcheck.h>

#include "problems.hpp"
#include "solve/io/memory.hpp"
#include "support/cli.hpp"
#include "support/errors.hpp"
#include "support/needs.hpp"
#include "support/scratch.hpp"

namespace gpuyard::solve {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::run_gpuyard;

const std::string general = "%%MatrixMarket matrix coordinate real general\n";
const std::string clean = general + "2 2 4\n1 1 4\n1 2 -1\n2 1 -1\n2 2 300\n";

class MatrixFiles : public ::testing::Test {
 protected:
  Csr read(std::string_view bytes) { return read_matrix(directory_.write("a.mtx", bytes)); }

  testing::ScratchDirectory directory_;
};

std::string big_endian(std::initializer_list<std::uint64_t> numbers, std::size_t bytes_each) {
  std::string bytes;
  for (const std::uint64_t number : numbers) {
    for (std::size_t i = bytes_each; i-- > 0;) bytes += static_cast<char>(number >> (8 * i));
  }
  return bytes;
}

std::string petsc_binary(std::size_t integer_bytes) {
  const auto bits = std::bit_cast<std::uint64_t, double>;
  return big_endian({1211216, 2, 2, 4, 2, 2, 0, 1, 0, 1}, integer_bytes) +
         big_endian({bits(4), bits(-1), bits(-1), bits(300)}, 8);
}

TEST_F(MatrixFiles, ReadTheSameHoweverTheyAreWritten) {
  const std::string zipped =
      testing::run_program({"gzip", "-c", directory_.write("plain", clean)}).out;
  for (const std::string& text :
       {clean, zipped, petsc_binary(4), petsc_binary(8),
        general +
            "% note\n\n 2  2\t5\n2 2 1.D2\n\n1 1 +4.0d0 % why\n2 1 -1\n1 2 -.1E+1\n2 2 2.0+002",
        std::string("\xef\xbb\xbf%%matrixmarket MATRIX Coordinate Integer SYMMETRIC\r\n2 2 3\r\n1 "
                    "1 4\r\n2 1 -1\r\n2 2 300\r\n"),
        std::string("\n%%MatrixMarket matrix array real symmetric\r2 2\r4\r-1\r300\r"),
        std::string("%%MatrixMarket matrix array real general\n2 2\n4\n-1\n-1\n3e2\n")}) {
    const Csr matrix = read(text);
    EXPECT_THAT(matrix.indices, ElementsAre(0, 1, 0, 1)) << text;
    EXPECT_THAT(matrix.values, ElementsAre(4, -1, -1, 300)) << text;
  }
  EXPECT_THAT(read("%%MatrixMarket matrix coordinate pattern skew-symmetric\n2 2 1\n2 1\n").values,
              ElementsAre(-1, 1));
  EXPECT_ERROR(read(zipped.substr(0, zipped.size() - 9)), InputError, "gzip data is truncated");
}

TEST_F(MatrixFiles, FaultsAreNamedWithTheirLine) {
  for (const auto& [text, message] : std::map<std::string, std::string>{
           {"", "the file is empty"},
           {"a b c\n", "line 1: this is neither"},
           {"%%MatrixMarket matrix coordinate complex general\n",
            "line 1: 'complex' is not supported"},
           {general + "2 2 2\n1 1 4\n", "line 3: the file is truncated"},
           {general + "2 2 1\n3 1 4\n", "line 3: the row index '3' is out of range"},
           {general + "2 2 1\n1 0 4\n", "line 3: the column index '0'"},
           {general + "2 2 1\n1 1 NaN\n", "line 3: 'NaN' is not a finite number"},
           {general + "2 2 1\n1 1 1,5\n", "line 3: '1,5'"},
           {general + "2 2 1\n1 1 1\n2 2 1\n", "line 4: there are more"},
           {general + "2 3 1\n1 1 4\n", "line 2: the matrix is not square"},
           {general + "2 2 2000000000\n1 1 4\n", "line 2: the header promises"},
           {general + "2000000000 2000000000 1\n1 1 4\n", "line 2: the matrix is singular"},
           {"%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n1 2 1\n2 1 1\n",
            "line 4: a symmetric file"},
           {petsc_binary(4).substr(0, 60), "truncated"},
           {petsc_binary(4) + std::string(32, '\0'), "complex"}}) {
    const std::string& bytes = text;
    EXPECT_ERROR(read(bytes), InputError, message);
  }
}

TEST_F(MatrixFiles, ARightHandSideMayFollowTheMatrix) {
  const auto bits = std::bit_cast<std::uint64_t, double>;
  const auto with = [&](const std::string& words, const std::string& vectors) {
    return general + "%%AMGX " + words + '\n' + clean.substr(general.size()) + vectors;
  };
  for (const std::string& text :
       {petsc_binary(4) + big_endian({1211214, 2}, 4) + big_endian({bits(2), bits(599)}, 8),
        with("1 1 sorted rhs", "2\n599\n"), with("rhs solution", "2\n2\n599\n2\n0\n0\n"),
        general + "%%AMGX base0 diagonal rhs\n2 2 2\n0 1 -1\n1 0 -1\n4\n300\n2\n599\n"}) {
    const auto path = directory_.write("system", text);
    const System system = read_system(path);
    EXPECT_THAT(system.matrix.values, ElementsAre(4, -1, -1, 300)) << text;
    EXPECT_THAT(system.right_hand_side, ElementsAre(2, 599)) << text;
    EXPECT_THAT(read_vectors(path, 2), ElementsAre(ElementsAre(2, 599)));
  }
  EXPECT_ERROR(read(general + "%%AMGX rhs\n" + clean.substr(general.size()) + "2\n"), InputError,
               "promises 2 numbers");
  EXPECT_ERROR(read(with("rhs", "2\n2.000000e+00\n")), InputError, "ends before its last value");

  const std::string out = directory_ / "x.mtx";
  const std::string path = directory_ / "system";
  const auto solved = run_gpuyard({"solve", path, "-o", out, "--device", "cpu", "--json"});
  NEEDS(solved.status != 3, "PoCL");
  EXPECT_EQ(solved.json()["right_hand_side"], path);
  EXPECT_LT(relative_difference(read_vectors(out, 2).at(0), {1, 2}), 1e-12);
}

TEST_F(MatrixFiles, APlainTableHoldsVectorsButNoMatrix) {
  const auto table = directory_.write("table", "\xef\xbb\xbf# modes\r\n1 2\r\n3\t4\r\n");
  EXPECT_THAT(read_vectors(table, 2), ElementsAre(ElementsAre(1, 3), ElementsAre(2, 4)));
  EXPECT_ERROR(read_matrix(table), InputError, "line 2: this is neither");
  EXPECT_THAT(read_vectors(directory_.write("line", "1 2 3\n"), 3),
              ElementsAre(ElementsAre(1, 2, 3)));
  EXPECT_ERROR(read_vectors(directory_.write("ragged", "1 2\n3\n"), 2), InputError,
               "line 2: expected");
}

TEST_F(MatrixFiles, AHugeFileIsRefusedFromItsFirstBytes) {
  const auto padded = [&](const std::string& start) {
    const auto path = directory_.write("huge", start);
    std::filesystem::resize_file(path, std::uintmax_t{17} << 30U);
    return path;
  };
  EXPECT_ERROR(read_matrix(padded("no matrix at all\n")), InputError, "line 1: this is neither");
  EXPECT_ERROR(read_matrix(padded(general + "2 2 2\n")), InputError, "larger than the limit");
  if (usable_memory_bytes() > std::uint64_t{64} << 30U) return;
  EXPECT_ERROR(read_matrix(padded(general + "2000000000 2000000000 2000000000\n")), InputError,
               "line 2: a matrix with 2000000000 rows and 2000000000 entries needs at least");
  const auto refused = run_gpuyard({"solve", "poisson:670"});
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, HasSubstr("GiB of memory"));
}

TEST_F(MatrixFiles, AnyDamageIsReadOrRefused) {
  EXPECT_TRUE(rc::check([] {
    std::string bytes = *rc::gen::element(clean, petsc_binary(4));
    bytes[*rc::gen::inRange<std::size_t>(0, bytes.size())] = *rc::gen::arbitrary<char>();
    try {
      const Listing listing = parse_listing(bytes);
      for (const Entry& entry : listing.entries) {
        RC_ASSERT(entry.row < listing.rows && entry.column < listing.columns &&
                  std::isfinite(entry.value));
      }
    } catch (const InputError& error) {
      RC_ASSERT(std::string(error.what()).find(": ") != std::string::npos);
    }
  }));
}

TEST_F(MatrixFiles, TheCommandWritesASolutionOnlyWhenItHasOne) {
  const std::string matrix = directory_.write("a.mtx", clean);
  const std::string out = directory_ / "x.mtx";
  const auto solved = run_gpuyard({"solve", matrix, "--rhs", directory_.write("b", "2\n599\n"),
                                   "-o", out, "--device", "cpu", "--json"});
  NEEDS(solved.status != 3, "PoCL");
  ASSERT_EQ(solved.status, 0) << solved;
  EXPECT_EQ(solved.json()["converged"], true);
  EXPECT_EQ(solved.json()["ledger"]["device_class"], "cpu");
  EXPECT_LT(relative_difference(read_vectors(out, 2).at(0), {1, 2}), 1e-12);

  const std::string kept = directory_.read("x.mtx");
  const auto cut_short = run_gpuyard(
      {"solve", "poisson:8", "--max-iterations", "2", "-o", out, "--device", "cpu", "--json"});
  EXPECT_EQ(cut_short.status, 1);
  EXPECT_EQ(cut_short.json()["converged"], false);
  EXPECT_THAT(cut_short.err, HasSubstr("limit of 2 iterations"));
  EXPECT_EQ(directory_.read("x.mtx"), kept);
  EXPECT_EQ(run_gpuyard({"solve", "poisson:0"}).status, 2);
  EXPECT_THAT(run_gpuyard({"solve", "poisson:2", "--rhs", out}).err,
              HasSubstr("needs vectors of 8"));
}

TEST_F(MatrixFiles, NoBreakSpacesAreSpaces) {
  const Listing listing = parse_listing(
      "%%MatrixMarket\u00a0matrix coordinate real general\n1 1 1\n1\u00a01\u00a02.5\n");
  ASSERT_EQ(listing.entries.size(), 1);
  EXPECT_EQ(listing.entries[0].value, 2.5);
}

}  // namespace
}  // namespace gpuyard::solve
