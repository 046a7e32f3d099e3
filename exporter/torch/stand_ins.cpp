#include "exporter/torch/stand_ins.h"

namespace symport {
namespace {

// A double holds each of them exactly, as an int may be the argument for a float.
constexpr int64_t kFirst = 0x1'5379'6D00'0000;

}  // namespace

c10::Scalar StandIns::add(Number number, uint64_t instruction) {
  const int64_t code = kFirst + std::ssize(entries_);
  const bool is_real = number->is_float();
  entries_.push_back({std::move(number), instruction});
  return is_real ? c10::Scalar(static_cast<double>(code)) : c10::Scalar(code);
}

Number StandIns::redeem(const c10::IValue& value) {
  if (!value.isInt() && !value.isDouble()) return {};
  const double place = value.toScalar().toDouble() - kFirst;
  if (!(place >= 0 && place < static_cast<double>(entries_.size()))) return {};
  Entry& entry = entries_[static_cast<size_t>(place)];
  entry.is_redeemed = true;
  return entry.number;
}

std::set<uint64_t> StandIns::lost() const {
  std::set<uint64_t> instructions;
  for (const Entry& entry : entries_) {
    if (!entry.is_redeemed) instructions.insert(entry.instruction);
  }
  return instructions;
}

}  // namespace symport
