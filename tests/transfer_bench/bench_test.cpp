#include <future>

#include "support/gpu_doubles.hpp"
#include "support/mpi.hpp"
#include "transfer/system/servers.hpp"

namespace gpuyard::transfer::testing {
namespace {

std::vector<std::string> command(std::string_view flags) {
  std::vector<std::string> argv{build_directory() / "bin/gpuyard", "transfer", "bench",
                                "--warmup-iter", "2"};
  if (!contains(flags, "num_iter")) argv.emplace_back("--num_iter=8");
  for (const auto word : words(flags)) argv.emplace_back(word);
  return argv;
}

Outcome bench(const std::string& flags, const Variables& variables = {}) {
  return run_program(command(flags), variables);
}

std::future<Outcome> in_another_window(const std::string& flags, const Variables& variables = {}) {
  return std::async(std::launch::async, [=] { return bench(flags, variables); });
}

/// The one row of a run that checked its data.
Json only_row(const Outcome& outcome) {
  EXPECT_EQ(outcome.status, 0) << outcome;
  const Json document = outcome.json();
  EXPECT_EQ(document["results"].items().size(), 1);
  const Json& row = document["results"].at(0);
  EXPECT_EQ(row["consistent"], Json(true));
  EXPECT_GT(row.get<double>("gigabytes_per_second"), 0);
  return row;
}

const std::string one_size =
    " --json --check_consistency --max_block_size 4096 --start_batch_size 16 ";

TEST(Bench, StartsItsOwnPeerAndPrintsNixlbenchsColumns) {
  const Outcome outcome = bench("--max-block-size 8K --max_batch_size 4");
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("transport: cma; shm is not used because "));
  EXPECT_THAT(
      outcome.out,
      HasSubstr("Block Size (B)  Batch Size  B/W (GB/Sec)  Avg Lat. (us)  Avg Prep (us)  P99 Prep "
                "(us)  Avg Post (us)  P99 Post (us)  Avg Tx (us)  P99 Tx (us)\n"));
  std::string sizes;
  for (const auto line : lines(outcome.out)) {
    const auto cells = words(line);
    if (cells.size() == 10 && parse_double(cells[0]))
      sizes += fmt::format("{}x{} ", cells[0], cells[1]);
  }
  EXPECT_EQ(sizes, "4096x1 4096x2 4096x4 8192x1 8192x2 8192x4 ");
}

TEST(Bench, TakesTheSpellingsOfGflags) {
  const ScratchDirectory directory;
  const std::string flags = " --json -num_iter 4 -max_block_size=4096 -config_file " +
                            directory.write("flags", "check_consistency = true").native();
  only_row(bench(flags));
  only_row(bench(flags + " -nocheck_consistency --check_consistency=yes"));
  for (const char* off : {" --nocheck_consistency", " -check_consistency=false"}) {
    const Outcome outcome = bench(flags + " --check-consistency" + off);
    ASSERT_EQ(outcome.status, 0) << outcome;
    EXPECT_TRUE(outcome.json()["results"].at(0)["consistent"].is_null()) << off;
  }
}

TEST(Bench, RefusesADeviceThatDoesNotExist) {
  for (const char* flags : {"--backend UCX --device_list absent0", "--device_list mlx5_99:1",
                            "--backend UCX --device_list lo,absent0", "--device_list absent0"}) {
    const Outcome outcome = bench(flags + one_size);
    EXPECT_NE(outcome.status, 0) << flags << outcome;
    EXPECT_THAT(outcome.err, AnyOf(HasSubstr("'absent0'"), HasSubstr("'mlx5_99:1'")));
  }
}

TEST(Bench, RunsEverySchemeInBothModes) {
  for (const auto& [scheme, initiators, targets] : {std::tuple("pairwise", 2, 2),
                                                    {"manytoone", 3, 1},
                                                    {"onetomany", 1, 3},
                                                    {"tp", 2, 4},
                                                    {"tp", 4, 2}}) {
    for (const std::string mode : {"SG", "MG"}) {
      const Outcome outcome = bench(fmt::format(
          "{} --scheme {} --mode {} --num_initiator_dev {} --num_target_dev {} --num_threads 2",
          one_size, scheme, mode, initiators, targets));
      const Json row = only_row(outcome);
      EXPECT_EQ(outcome.json()["ranks"].items().size(), mode == "SG" ? initiators + targets : 2);
      const auto senders = row["by_initiator"].items().size();
      EXPECT_EQ(senders, mode == "SG" ? initiators : 1);
      EXPECT_EQ(row.get<std::size_t>("requests") * senders, 8 * std::max(initiators, targets));
    }
  }
}

TEST(Bench, RunsEveryBackendAndManner) {
  const ScratchDirectory directory;
  const std::string files = "POSIX --filepath " + directory.path().native();
  const std::string blocks = " --total_buffer_size 4MiB --randomize_location_mode blockaligned";
  const std::string bytes = " --total_buffer_size 4MiB --randomize_location_mode bytealigned";
  const std::string files_in_blocks = files + blocks;
  const std::string backend = one_size + "--backend ";
  for (const auto& [flags, transport] : std::vector<std::pair<std::string, std::string>>{
           {"shm --prepared_xfer --recreate_xfer" + blocks, "shm"},
           {"cma --reregister_mem --pipeline_depth 3" + bytes, "cma"},
           {"tcp --op_type READ --pipeline_depth 4 --num_threads 2 --enable_pt", "tcp"},
           {files_in_blocks + " --num_files 3 --op_type READ", "file"},
           {files + " --posix_api_type AIO --initiator_seg_type VRAM --device cpu", "file"}}) {
    EXPECT_EQ(only_row(bench(backend + flags))["transport"], Json(transport)) << flags;
  }
  EXPECT_TRUE(std::filesystem::is_empty(directory.path()));
}

TEST(Bench, FailsWhenTheDataIsWrong) {
  NEEDS(have_double(Api::hip), "HIP's header");
  const std::string flags = one_size + "--initiator_seg_type VRAM --target_seg_type VRAM";
  EXPECT_EQ(only_row(bench(flags, double_variables({{Api::hip, "0000:f1:00.0"}})))["transport"],
            Json("ipc"));
  const Outcome outcome = bench(
      flags, double_variables(
                 {{.api = Api::hip, .pci = "0000:f1:00.0", .fault = "flip", .fault_in = "copy"}}));
  EXPECT_EQ(outcome.status, 1) << outcome;
  EXPECT_EQ(outcome.json()["verdict"], Json("fail"));
}

TEST(Prove, ChecksATransferToAnotherProcess) {
  NEEDS(have_double(Api::hip), "HIP's header");
  const ScratchDirectory directory;
  const auto prove = [&](const std::string& fault) {
    return run_gpuyard(
        {"prove", "--check", "transfer", "--device", "hip:0", "--out", directory.path(), "--json"},
        double_variables({{.pci = "0000:f1:00.0", .fault = fault, .fault_in = "copy"}}));
  };
  const Json healthy = prove("").json()["checks"].at(0);
  EXPECT_EQ(healthy["verdict"], Json("pass"));
  EXPECT_GT(healthy.get<double>("value"), 0);
  const Outcome faulty = prove("flip");
  EXPECT_EQ(faulty.status, 1) << faulty;
  EXPECT_THAT(faulty.out, HasSubstr("wrong bytes reached another process by ipc"));
}

TEST(Bench, ShrinksTheDefaultBufferToFit) {
  NEEDS(have_double(Api::hip), "HIP's header");
  const Outcome outcome =
      bench("--json --start_block_size 1MiB --initiator_seg_type VRAM",
            double_variables({{.api = Api::hip, .pci = "0000:f1:00.0", .memory_bytes = 12 * mib}}));
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.json()["buffer_bytes"], Json(4 * mib));
  EXPECT_EQ(outcome.json()["results"].items().size(), 3);
  EXPECT_THAT(outcome.err, HasSubstr("do not fit in a buffer of 4 MiB are left out"));
}

TEST(Bench, NamesWhatIsWrongWithItsFlags) {
  for (const auto& [flags, complaint] : std::vector<std::pair<std::string, std::string>>{
           {"--backend GDS", "--backend is 'GDS', and must be one of auto"},
           {"--max_block_size 1.5G", "must be a size"},
           {"--start_block_size 8K --max_block_size 4K", "at least --start_block_size"},
           {"--num_target_dev 2", "as many targets as initiators"},
           {"--scheme tp --num_initiator_dev 2 --num_target_dev 3",
            "one count to divide the other"},
           {"--total_buffer_size 1MiB", "the largest size needs 64 MiB"},
           {"--backend POSIX --filepath /nonexistent", "cannot open /nonexistent/"}}) {
    const Outcome outcome = bench(flags);
    EXPECT_EQ(outcome.status, 2) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr(complaint));
  }
}

TEST(Bench, ReadsAConfigFileAsPeopleSaveIt) {
  const ScratchDirectory directory;
  const auto run = [&](std::string_view text) {
    return bench(one_size + "--op_type WRITE --config_file " +
                 directory.write("bench.toml", text).native());
  };
  const Outcome outcome =
      run("\xef\xbb\xbf# mine\r\nbackend = \"TCP\"  # for now\r\n\r\nop-type='READ'\r\n");
  EXPECT_EQ(only_row(outcome)["transport"], Json("tcp"));
  EXPECT_EQ(outcome.json()["operation"], Json("write"));
  EXPECT_THAT(run("\nbakend = 1\n").err, HasSubstr("bench.toml:2: 'bakend' is not a flag"));
}

TEST(Bench, RanksItselfUnderALauncher) {
  for (const auto& [rank, size] : {std::pair("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
                                   {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                   {"PMI_RANK", "PMI_SIZE"}}) {
    const ScratchDirectory directory;
    std::vector<std::future<Outcome>> tasks;
    for (const char* number : {"3", "1", "2", "0"}) {
      tasks.push_back(in_another_window(one_size + "--meeting_folder " + directory.path().native(),
                                        {{rank, number}, {size, "4"}}));
    }
    EXPECT_EQ(only_row(tasks.back().get())["by_initiator"].items().size(), 2);
    tasks.pop_back();
    for (auto& task : tasks) {
      const Outcome other = task.get();
      EXPECT_EQ(other.status, 0) << other;
      EXPECT_EQ(other.out, "");
    }
    EXPECT_TRUE(std::filesystem::is_empty(directory.path()));
  }
}

TEST(Bench, SpansTwoNodesUnderTheRealSrun) {
  NEEDS_ROOT();
  for (const char* program : {"slurmctld", "slurmd", "srun", "munged", "ip"})
    NEEDS_PROGRAM(program);
  const ScratchDirectory directory;
  const auto argv = command(one_size + "--meeting_folder " + directory.path().native());
  const Outcome outcome =
      run_program({source_directory() / "tests/system/slurm-cluster", "2",
                   "srun -N2 --ntasks-per-node 2 " + join(argv, " ")},
                  {{"GPUYARD_TRANSFER_ADDRESS", std::nullopt}, {"UCX_NET_DEVICES", std::nullopt}});
  EXPECT_EQ(only_row(outcome)["transport"], Json("tcp"));
  EXPECT_EQ(outcome.json()["ranks"].at(0)["host"], Json("gpu1"));
  EXPECT_EQ(outcome.json()["ranks"].at(3)["host"], Json("gpu2"));
}

using BenchOnOwnHost = OnOwnHost;

TEST_F(BenchOnOwnHost, RanksItselfUnderTheRealMpirun) {
  NEEDS_PROGRAM("mpirun");
  const ScratchDirectory directory;
  auto argv =
      command(one_size + "--scheme manytoone --meeting_folder " + directory.path().native());
  argv.insert(argv.begin(), {"mpirun", "-n", "3"});
  EXPECT_EQ(only_row(run_program(argv, mpi_variables()))["by_initiator"].items().size(), 2);
}

class BenchWindows : public OnOwnHost {
 protected:
  static bool is_led() { return detail::Etcd(options()).get("/gpuyard/bench/default").has_value(); }
  static EtcdOptions options() { return {.endpoints = {endpoint}}; }

  const std::string etcd = " --etcd-endpoints http://localhost:2379 ";
};

TEST_F(BenchWindows, MeetThroughEtcdOnTheRealUcx) {
  NEEDS_PROGRAM("etcd");
  NEEDS(have_ucx(), "UCX's headers");
  const EtcdServer server(options());
  const std::string flags = etcd + "--backend UCX --initiator_seg_type VRAM" + one_size;
  Variables no_gpu = double_variables({});
  no_gpu["OCL_ICD_VENDORS"] = "/nonexistent";
  const Outcome without = bench(flags, no_gpu);
  EXPECT_EQ(without.status, 3) << without;
  EXPECT_THAT(without.err, HasSubstr("VRAM needs a GPU, and there is none"));

  auto other = in_another_window(flags + "--device cpu");
  const Outcome outcome = bench(flags + "--device cpu");
  const Json row = only_row(outcome);
  EXPECT_EQ(row["transport"], Json("ucx"));
  EXPECT_EQ(outcome.json()["ranks"].at(0)["device_class"], Json("cpu"));
  EXPECT_EQ(only_row(other.get()), row);
}

TEST_F(BenchWindows, NeedNoCleanUpAfterAKilledRank) {
  NEEDS_PROGRAM("etcd");
  const EtcdServer server(options());
  const UniqueFd log = memory_file();
  const auto start = [&](const std::string& flags) {
    return Process(
        {.argv = command(etcd + flags), .descriptors = {{1, log.get()}, {2, log.get()}}});
  };
  Process waiting = start(one_size);
  ASSERT_TRUE(eventually(is_led));
  EXPECT_THAT(bench(etcd + one_size + "--op_type READ").err,
              HasSubstr("the waiting rank has `--op_type write`, and this one `--op_type read`"));
  waiting.signal(SIGKILL);
  waiting.wait(patiently());
  auto other = in_another_window(etcd + one_size);
  only_row(bench(etcd + one_size));
  only_row(other.get());

  // Killed in the middle of a run, a rank takes the other with it.
  const std::string endless = "--num_iter 1000000000 --start_block_size 1M --backend tcp";
  Process first = start(endless);
  ASSERT_TRUE(eventually(is_led));
  Process second = start(endless);
  ASSERT_TRUE(eventually([&] { return contains(file_tail(log.get(), mib), "this is rank 1"); }));
  second.signal(SIGKILL);
  EXPECT_THAT(first.wait(patiently()).value().shell_code(), AnyOf(1, 3));
  EXPECT_FALSE(is_led());
}

TEST_F(BenchWindows, MeetAtASocketAcrossTwoHosts) {
  const Host far;
  host.wire_to(far, "10.1.0.1/24", "10.1.0.2/24");
  const std::string flags = one_size + "--runtime_type ASIO --asio_address 10.1.0.1";
  const Variables variables{{"GPUYARD_TRANSFER_TOKEN", "secret"},
                            {"GPUYARD_TRANSFER_ADDRESS", std::nullopt},
                            {"UCX_NET_DEVICES", std::nullopt}};
  EXPECT_THAT(bench(flags).err, HasSubstr("needs the same secret"));
  auto near = in_another_window(flags, variables);
  const Host::Visit visit(far);
  EXPECT_THAT(only_row(bench(flags, variables)).get<std::string>("reason"),
              HasSubstr("another host"));
  only_row(near.get());
}

/// The examples are built as their users would: outside our build, against the shared library.
void run_example(const std::vector<std::vector<std::string>>& steps, const std::string& program) {
  const auto libraries = build_directory() / "lib";
  for (const auto& step : steps) {
    const Outcome outcome = run_program(step, {{"PKG_CONFIG_PATH", libraries / "pkgconfig"}});
    ASSERT_EQ(outcome.status, 0) << outcome;
  }
  const Outcome outcome = run_program({program}, {{"LD_LIBRARY_PATH", libraries}});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("decode: 3 blocks from prefill, the first holds 'g'"));
}

TEST(Example, BuildsWithCMake) {
  const ScratchDirectory directory;
  run_example({{"cmake", "-G", "Ninja", "-S", source_directory() / "examples/transfer", "-B",
                directory.path()},
               {"cmake", "--build", directory.path()}},
              directory / "kv_blocks");
}

TEST(Example, BuildsWithMeson) {
  NEEDS_PROGRAM("meson");
  const ScratchDirectory directory;
  run_example({{"meson", "setup", directory.path(), source_directory() / "examples/transfer"},
               {"meson", "compile", "-C", directory.path()}},
              directory / "kv_blocks");
}

}  // namespace
}  // namespace gpuyard::transfer::testing
