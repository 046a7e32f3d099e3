#include "exporter/resolve/edits.h"

#include <algorithm>

#include "exporter/lowering/checks.h"
#include "exporter/resolve/marks.h"
#include "passes/aten/vocabulary.h"

namespace symport {
namespace {

constexpr const char* kSame = "the other side is the same graph";
constexpr const char* kInIf = "both sides are in an If";

std::string if_line(const Location& place) {
  return fmt::format("both sides of the branch at {} are in an If", to_string(place));
}

void require(Node& escape, const Tensor& expected, const std::string& text) {
  escape.attributes.set({kRequire, text});
  escape.attributes.set({kExpected, expected});
  escape.attributes.set({kDecisive, true});
}

}  // namespace

void mark(const Guard& guard, Verdict verdict) {
  Attributes& marks = guard.node->attributes;
  if (!guard.escape) {
    if (!is_checked(verdict)) return;
    Ints enforced = marks.integers(kEnforce, {});
    if (std::ranges::count(enforced, guard.assumption)) return;
    Strings texts = marks.texts(kEnforcedTexts, {});
    enforced.push_back(guard.assumption);
    texts.push_back(guard.text);
    marks.set({kEnforcedTexts, texts});
    return marks.set({kEnforce, enforced});
  }
  marks.set({kEnded, true});
  if (verdict == Verdict::BecomesIf) marks.set({kFork, true});
  if (verdict == Verdict::EndsLoop) marks.set({aten::kStays, guard.expected != 0});
  if (verdict == Verdict::ProvedByLoop) marks.set({kLeaves, true});
  if (verdict == Verdict::BecomesIf || verdict == Verdict::EndsLoop) marks.set({kDecisive, true});
  if (!is_checked(verdict)) return;
  const DType dtype = guard.is_branch()                  ? DType::Bool
                      : is_floating(guard.value.dtype()) ? DType::Float64
                                                         : DType::Int64;
  require(*guard.node, Tensor::from_reals(dtype, {}, {guard.expected}), guard.text);
}

void copy_marks(const Node& from, Node& to) {
  for (const char* name : {kEnded, kFork, kDecisive, kSameGraph, kRaises, kRequire, kExpected,
                           kLeaves, aten::kStays}) {
    if (const Attribute* mark = from.attributes.find(name)) to.attributes.set(*mark);
  }
}

std::string require_range(Trace& trace, const std::vector<InputSpec>& inputs,
                          const std::string& axis, int64_t least, int64_t most) {
  const std::string text = *SizeSet::between(least, most).describe(axis);
  Graph& graph = trace.model->graph();
  const aten::Writer out(graph.first() ? *graph.first() : graph.end(),
                         std::make_shared<const Origin>());
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (const auto& [index, name] : inputs[i].dynamic_axes) {
      if (name != axis) continue;
      const Value size =
          out.call("aten::size", {{"self", graph.inputs()[i]}, {"dim", out.integer(index)}}, "int");
      const auto compare = [&](const char* op, int64_t bound) {
        return out.call(op, {{"self", size}, {"other", out.integer(bound)}});
      };
      Value holds = compare("aten::ge", least);
      if (most != SizeSet::kNoEnd)
        holds = out.call("aten::__and__", {{"self", holds}, {"other", compare("aten::le", most)}});
      Node& escape = out.node(aten::kEscape, {holds}, {{kEnded, true}});
      require(escape, Tensor::from_integers(DType::Bool, {}, {1}), text);
      return text;
    }
  }
  return text;
}

void report_verdict(Report& report, const std::string& text, const Location& place, Verdict verdict,
                    const std::string& why) {
  using Ending = Report::Guard::Ending;
  const auto add = [&](Ending ending, const std::string& how) {
    add_line(report.guards, {text, place, ending, how});
  };
  const std::string line =
      place.file.empty() ? text : fmt::format("{} ({})", text, to_string(place));
  switch (verdict) {
    case Verdict::ProvedBySizes:
      return add(Ending::Proved, "it follows from the sizes and the earlier guards");
    case Verdict::ProvedSameGraph:
      return add(Ending::Proved, kSame);
    case Verdict::ProvedByLoop:
      return;  // it repeats the test that ends the Loop
    case Verdict::EndsLoop:
      return add(Ending::Proved, "the Loop ends where it does not hold");
    case Verdict::BecomesIf:
      add_line(report.repairs, if_line(place));
      return add(Ending::Proved, kInIf);
    case Verdict::Precondition:
      add_line(report.preconditions, line);
      return add(Ending::Checked, kPyTorchRaisesToo);
    case Verdict::Unchecked:
      add_line(report.preconditions, line);
      return add(Ending::Unchecked, kPyTorchRaisesToo);
    case Verdict::Declared:
      return add(Ending::Checked, "no input that is meant for the file is known to break it");
    case Verdict::Limit:
      add_line(report.checks, line);
      return add(Ending::Checked, why.empty() ? "PyTorch may answer outside it"
                                              : "the other side is not in the file: " + why);
    case Verdict::Fitted:
      return add(Ending::Fitted, "a formula gives what came of it in every run");
    default:
      return add(Ending::Vouched, "you vouched for it");
  }
}

void report_loop(Report& report, const Location& place) {
  add_line(report.repairs, fmt::format("the loop at {} is a Loop", to_string(place)));
  add_line(report.guards,
           {"the number of steps", place, Report::Guard::Ending::Proved, "it is a Loop"});
}

void report_dropped_if(Report& report, const Location& place) {
  std::erase(report.repairs, if_line(place));
  for (Report::Guard& guard : report.guards) {
    if (guard.place == place && guard.how == kInIf) guard.how = kSame;
  }
}

}  // namespace symport
