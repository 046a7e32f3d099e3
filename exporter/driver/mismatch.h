// Why a graph and eager differ on a probe: a translation, rounding, or what no trace saw.
#pragma once

#include "exporter/verify/workbench.h"

namespace symport {

class Examiner {
 public:
  // `path` is the one that was compiled.
  Examiner(Workbench& bench, Path& path, const Compiled& compiled, bool has_ifs)
      : bench_(bench), path_(path), compiled_(compiled), has_ifs_(has_ifs) {}

  // The graph's error, or NaN if its outputs cannot be compared. Nothing where it has no answer
  // that counts, as outside its checks. Raises Mismatch, or asks the bench for another plan, if it
  // is wrong.
  std::optional<double> examine(const Probe& probe, const AtenTensors& wanted);
  // For a side that no input was found to take: its own graph, against its own trace.
  void examine_alone(const Probe& probe, const Forced& route);
  bool raises_on(const Probe& probe) const;

  bool is_repeatable() const { return is_repeatable_; }

 private:
  Comparison run(const Compiled& compiled, const Probe& probe, const AtenTensors& wanted,
                 Strictness strictness) const;
  void explain_other_trace(const Probe& probe, const Trace& other, const Comparison& failed);
  void explain_by_operators(Path& path, const Compiled& compiled, const Probe& probe,
                            const AtenTensors& wanted, const Comparison& failed);
  void explain_by_rounding(Path& path, const Compiled& compiled, const Probe& probe,
                           const AtenTensors& wanted, const Comparison& failed);

  Workbench& bench_;
  Path& path_;
  const Compiled& compiled_;
  const bool has_ifs_;
  bool is_repeatable_ = true;
};

}  // namespace symport
