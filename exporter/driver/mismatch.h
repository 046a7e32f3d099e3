// Why a graph and eager differ on a probe: a translation, rounding, or what no trace saw.
#pragma once

#include "exporter/verify/compiled.h"
#include "exporter/verify/rounding.h"

namespace symport {

struct Agreement {
  double error;
  bool is_telling;
  // No random number or tie stands between the graph's results and PyTorch's.
  bool is_direct = true;
};

class Examiner {
 public:
  // `path` is the one that was compiled.
  Examiner(Workbench& bench, Path& path, const Compiled& compiled, bool has_ifs)
      : bench_(bench), path_(path), compiled_(compiled), has_ifs_(has_ifs) {}

  // Nothing where the graph has no answer that counts, as outside its checks. Raises Mismatch, or
  // asks the bench for another plan, if it is wrong.
  std::optional<Agreement> examine(const Probe& probe, const AtenTensors& wanted);
  // For a side that no input was found to take: its own graph, against its own trace.
  void examine_alone(const Probe& probe, const Forced& route);
  bool raises_on(const Probe& probe) const;

  // The calls that were seen to draw random numbers.
  const std::vector<Location>& draws() const { return draws_; }
  // Why the comparisons show nothing; empty if they do.
  const std::string& doubt() const { return doubt_; }

 private:
  Comparison run(const Compiled& compiled, const Probe& probe, const AtenTensors& wanted,
                 Strictness strictness) const;
  Compiled with_fixed_draws(Path& path, bool is_optimized) const;
  // The graph's results, less those that a custom node's random numbers reach.
  AtenTensors repeatable(const Compiled& compiled, const Probe& probe) const;
  RoundingBound bound(const Compiled& compiled, const Probe& probe) const;
  bool excuses_difference(const Graph& traced);
  bool is_as_its_path(Path& own, const Probe& probe);
  void explain_other_trace(const Probe& probe, const Trace& other, const Comparison& failed);
  Agreement explain_by_operators(Path& path, const Compiled& compiled, const Probe& probe,
                                 const AtenTensors& wanted, const Comparison& failed);
  // `wanted` is empty if PyTorch's results are not bound by rounding.
  Comparison explain_by_rounding(Path& path, const Probe& probe, const AtenTensors& wanted,
                                 const Comparison& failed);

  Workbench& bench_;
  Path& path_;
  const Compiled& compiled_;
  const bool has_ifs_;
  std::vector<Location> draws_;
  std::string doubt_;
};

}  // namespace symport
