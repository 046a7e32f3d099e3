#include "passes/onnx/targets/target.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <ranges>
#include <regex>

#include "ir/custom_format.h"
#include "passes/onnx/legalize/operator_table.h"
#include "passes/onnx/targets/tables.h"

namespace symport {
namespace {

using targets::When;

constexpr char kTargetKey[] = "symport.target";

const targets::Family& family_of(Target::Runtime runtime) {
  return *std::ranges::find(targets::families(), runtime, &targets::Family::runtime);
}

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  for (const auto word : std::views::split(text, ' ')) words.emplace_back(word.begin(), word.end());
  return words;
}

bool lists(std::string_view words, std::string_view word) {
  return std::ranges::count(words_of(words), word) > 0;
}

bool applies(const targets::Limit& limit, const NodeFacts& node) {
  const auto input = [&](size_t place) {
    return place < node.inputs.size() ? node.inputs[place] : NodeFacts::Input();
  };
  const auto number = [&] { return std::stoul(std::string(limit.what)); };
  const size_t mark = limit.what.find('=');
  const std::string_view values = limit.what.substr(mark + 1);
  const auto attribute = node.attributes.find(std::string(limit.what.substr(0, mark)));
  const bool is_set = attribute != node.attributes.end();
  switch (limit.when) {
    case When::Always:
      return true;
    case When::Type:
      return std::ranges::any_of(node.inputs, [&](const NodeFacts::Input& x) {
        // Only the first input of these is data.
        const bool is_data = &x == node.inputs.data() || limit.ops == "*";
        return is_data && x.dtype != DType::Undefined && lists(limit.what, name_of(x.dtype));
      });
    case When::Computed:
      return input(number()).is_given && !input(number()).is_constant;
    case When::Given:
      return input(number()).is_given;
    case When::Outputs:
      return node.outputs > number();
    case When::RankIsNot:
      return input(0).rank >= 0 && !lists(limit.what, std::to_string(input(0).rank));
    case When::Attribute:
      return is_set && (mark == std::string_view::npos || attribute->second == values);
    case When::OtherThan:
      return is_set && !std::ranges::all_of(words_of(attribute->second),
                                            [&](std::string_view x) { return lists(values, x); });
    case When::Quantized:
      return input(2).is_given && input(2).dtype != DType::Int8;
  }
  return false;
}

struct AttributeText {
  std::string operator()(const Tensor&) const { return {}; }
  std::string operator()(Graph*) const { return {}; }
  template <typename T>
  std::string operator()(const std::vector<T>& items) const {
    return fmt::to_string(fmt::join(items, " "));
  }
  std::string operator()(const auto& item) const { return fmt::to_string(item); }
};

}  // namespace

NodeFacts NodeFacts::of(const Node& node) {
  NodeFacts facts{.op = node.op(), .outputs = node.outputs().size()};
  for (const Value x : node.inputs()) {
    facts.inputs.push_back(
        x ? Input{true, x.constant() != nullptr, x.dtype(), x.type().has_shape ? x.rank() : -1}
          : Input());
  }
  for (const Attribute& x : node.attributes)
    facts.attributes[x.name] = std::visit(AttributeText(), x.content);
  return facts;
}

Target Target::named(std::string_view text) {
  static const std::regex form(R"(\s*([a-z]+)(?:[\s:=@-]*(\d{1,6})(?:\.(\d{1,6})[\w.]*)?)?\s*)");
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char x) { return std::tolower(x); });
  const auto all = targets::families();
  std::smatch parts;
  const auto family = std::regex_match(lower, parts, form)
                          ? std::ranges::find(all, parts.str(1), &targets::Family::key)
                          : all.end();
  if (family == all.end()) {
    fail("the target is '{}', and must be one of {}, with a release if you like: tensorrt:8.6",
         text, fmt::join(all | std::views::transform(&targets::Family::key), ", "));
  }
  if (!parts[2].matched) return {family->runtime, family->newest};
  Release release{std::stoi(parts[2]), parts[3].matched ? std::stoi(parts[3]) : 0};
  if (!parts[3].matched && release.major == family->oldest.major) release = family->oldest;
  if (release < family->oldest) {
    fail(
        "the target is '{}', and symport's table of {} begins at {}.{}. Name that release, and "
        "test the file in yours.",
        text, family->title, family->oldest.major, family->oldest.minor);
  }
  return {family->runtime, release};
}

std::optional<Target> Target::of(const Model& model) {
  const auto found = model.metadata.find(kTargetKey);
  return found == model.metadata.end() ? std::nullopt : std::optional(named(found->second));
}

void Target::assign_to(Model& model) const {
  model.metadata[kTargetKey] = fmt::format("{}:{}.{}", key(), release_.major, release_.minor);
}

std::string Target::key() const { return std::string(family_of(runtime_).key); }

std::string Target::title() const {
  return fmt::format("{} {}.{}", family_of(runtime_).title, release_.major, release_.minor);
}

int Target::newest_opset() const {
  int newest = 0;
  for (const targets::Opset& row : targets::opsets()) {
    if (row.runtime == runtime_ && row.since <= release_) newest = row.newest;
  }
  return newest;
}

std::string Target::objection(const NodeFacts& node) const {
  const size_t operand = node.op == "Where" ? 1 : 0;
  if (runtime_ == Runtime::OnnxRuntime && operand < node.inputs.size() &&
      !legal::has_kernel(node.op, node.inputs[operand].dtype, newest_opset()))
    return fmt::format("has no CPU kernel for {}", name_of(node.inputs[operand].dtype));
  if (runtime_ != Runtime::OnnxRuntime && node.op.starts_with(custom_format::kDomain))
    return "cannot call PyTorch; custom_ops=\"named\" writes a node for a plug-in";
  for (const targets::Limit& limit : targets::limits()) {
    if (limit.runtime == runtime_ && release_ < limit.until &&
        (limit.ops == "*" || lists(limit.ops, node.op)) && applies(limit, node))
      return std::string(limit.words);
  }
  return {};
}

bool is_for(const Model& model, Target::Runtime runtime) {
  const std::optional<Target> target = Target::of(model);
  return target && target->runtime() == runtime;
}

}  // namespace symport
