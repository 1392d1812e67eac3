#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gpuyard/deadline.hpp"

namespace gpuyard::fleet {

struct Candidate {
  std::string host;
  std::string obstacle;  ///< why nothing can run there now; empty if it can
};

/// `gpuyard fleet serve` on one node, which it has to itself.
struct JobSpec {
  std::string run;  ///< letters and digits that all the jobs of a run share
  std::string host;
  std::string request;  ///< the value of request_variable
  bool needs_gpus = false;
  Seconds longest_wait{};
  Seconds longest_run{};
};

/// Destroying a job cancels it.
class Job {
 public:
  struct News {
    std::string output;  ///< since the last call
    bool ended = false;
    std::string remark;  ///< the engine's latest word on why it waits, or how it ended
  };

  virtual ~Job() = default;
  virtual News poll() = 0;
};

/// What runs programs on a site's nodes. Results come back as the jobs' output, so no file system
/// need be shared.
class Engine {
 public:
  virtual ~Engine() = default;

  /// Throws InputError if the choice holds no node, and Unavailable if the engine does not answer.
  virtual std::vector<Candidate> candidates() = 0;

  virtual std::unique_ptr<Job> start(const JobSpec& spec) = 0;

  /// Waits a little, and brings what the jobs will tell up to date.
  virtual void refresh() = 0;

  /// Asks the run's jobs to hand in what they have. False where that cannot be done.
  virtual bool interrupt(const std::string& run) = 0;

  /// Cancels the run's jobs, also those that a killed process left.
  virtual void cancel(const std::string& run) = 0;
};

struct SlurmOptions {
  std::string partition;
  std::vector<std::string> hosts;
  std::string program;  ///< empty for this program's own path
  std::vector<std::string> job_options;
};

struct KubernetesOptions {
  std::string kubeconfig;
  std::string context;
  std::string name_space;
  std::string selector;
  std::vector<std::string> hosts;
  std::string image;
  std::string program;
  std::string pod_spec_file;
};

std::unique_ptr<Engine> slurm_engine(SlurmOptions options);
std::unique_ptr<Engine> kubernetes_engine(KubernetesOptions options);

/// `known`, or if `hosts` are named, those: one that `engine` does not know gets that as its
/// obstacle. Throws InputError if none is known.
std::vector<Candidate> choose_candidates(std::vector<Candidate> known,
                                         const std::vector<std::string>& hosts,
                                         std::string_view engine);

}  // namespace gpuyard::fleet
