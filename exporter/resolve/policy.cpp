#include "exporter/resolve/policy.h"

namespace symport {

Verdict decide(const Evidence& evidence, bool checks_assertions) {
  const OtherSide other = evidence.other_side;
  if (evidence.follows_from_sizes) return Verdict::ProvedBySizes;
  if (other == OtherSide::SameGraph) return Verdict::ProvedSameGraph;
  if (other == OtherSide::Leaves) return Verdict::EndsLoop;
  if (other == OtherSide::Repeats) return Verdict::ProvedByLoop;
  if (other == OtherSide::Joinable) return Verdict::BecomesIf;
  if (other == OtherSide::Rejects && !checks_assertions) return Verdict::Unchecked;
  if (evidence.is_vouched) return Verdict::Vouched;
  if (evidence.follows_from_declared_ranges) return Verdict::Declared;
  if (other == OtherSide::Rejects || other == OtherSide::Raises) return Verdict::Precondition;
  if (evidence.is_fitted) return Verdict::Fitted;
  if (other != OtherSide::Loop && !evidence.pins_inputs) return Verdict::Limit;
  return Verdict::Refused;
}

}  // namespace symport
