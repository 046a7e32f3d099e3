// Connects kernels to ONNX Runtime. `symport kernels` writes this file anew each time.
#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <sstream>

#include "ort_abi.h"
#include "tensors.h"

namespace plugin {

namespace ort = symport::ort;

inline ort::Table api = nullptr;

template <typename Function, typename... Arguments>
void call(const Function& function, Arguments... arguments) {
  ort::Status* const status = function.in(api)(arguments...);
  if (!status) return;
  const std::string message = ort::kGetErrorMessage.in(api)(status);
  ort::kReleaseStatus.in(api)(status);
  throw std::runtime_error(message);
}

template <typename Result, typename Function, typename... Arguments>
Result ask(const Function& function, Arguments... arguments) {
  Result result{};
  call(function, arguments..., &result);
  return result;
}

// No exception may reach the runtime.
template <typename Work>
ort::Status* status_of(const Work& work) {
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    return ort::kCreateStatus.in(api)(ort::kFailure, error.what());
  } catch (...) {
    return ort::kCreateStatus.in(api)(ort::kFailure, "the kernel threw");
  }
}

inline std::vector<std::string> parts_of(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream >> std::ws, part, separator);) parts.push_back(part);
  return parts;
}

class Attributes {
 public:
  explicit Attributes(const ort::KernelInfo* info) : info_(info) {}

  template <typename Value>
  Value get(const char* name) const {
    Value value{};
    read(name, value);
    return value;
  }

  template <typename Value>
  std::optional<Value> find(const char* name) const {
    try {
      return get<Value>(name);
    } catch (const std::runtime_error&) {
      return std::nullopt;
    }
  }

  bool has_types(const Sizes& inputs, const Sizes& outputs) const {
    return find<Sizes>("symport_input_types").value_or(Sizes()) == inputs &&
           get<Sizes>("symport_output_types") == outputs;
  }

 private:
  void read(const char* name, int64_t& x) const { call(ort::kGetAttributeInt64, info_, name, &x); }
  void read(const char* name, float& x) const { call(ort::kGetAttributeFloat, info_, name, &x); }
  void read(const char* name, Sizes& x) const { read_all(ort::kGetAttributeArrayInt64, name, x); }
  void read(const char* name, std::vector<float>& x) const {
    read_all(ort::kGetAttributeArrayFloat, name, x);
  }
  void read(const char* name, std::string& x) const {
    read_all(ort::kGetAttributeString, name, x);
    x.pop_back();  // the closing zero
  }

  template <typename Function, typename Items>
  void read_all(const Function& function, const char* name, Items& items) const {
    size_t count = ask<size_t>(function, info_, name, nullptr);
    items.resize(count);
    call(function, info_, name, items.data(), &count);
  }

  const ort::KernelInfo* info_;
};

// For each axis of an output, the words of its formula in postfix notation.
using Formulas = std::vector<std::vector<std::string>>;

// One run of a node.
class Call {
 public:
  Call(ort::Context* context, const std::vector<Formulas>& shapes)
      : context_(context), shapes_(shapes), is_allocated_(shapes.size()) {}

  template <typename Element>
  Input<Element> input(size_t index, int type) const {
    const auto* const value = ask<const ort::Value*>(ort::kGetInput, context_, index);
    const auto [own_type, sizes] = describe(value);
    if (own_type != type) throw std::runtime_error("an input has another type than the node says");
    return {static_cast<const Element*>(ask<void*>(ort::kGetTensorMutableData, value)), sizes};
  }

  template <typename Element>
  Output<Element> output(size_t index, int type) {
    const auto memory = [this, index, type](const Sizes& sizes) {
      const auto* const value =
          ask<ort::Value*>(ort::kGetOutput, context_, index, sizes.data(), sizes.size());
      if (describe(value) != std::pair(type, sizes))
        throw std::runtime_error("an output has another type or shape than the file declares");
      is_allocated_.at(index) = true;
      return ask<void*>(ort::kGetTensorMutableData, value);
    };
    Output<Element> result{nullptr, {}, memory};
    for (const auto& words : shapes_.at(index)) result.sizes.push_back(evaluate(words));
    if (!std::count(result.sizes.begin(), result.sizes.end(), -1))
      result.allocate(Sizes(result.sizes));
    return result;
  }

  void finish() const {
    if (std::count(is_allocated_.begin(), is_allocated_.end(), false))
      throw std::runtime_error("the kernel did not call allocate() on an output of unknown size");
  }

 private:
  static std::pair<int, Sizes> describe(const ort::Value* value) {
    if (!value) throw std::runtime_error("an input or an output is absent");
    auto* const info = ask<ort::TensorInfo*>(ort::kGetTensorTypeAndShape, value);
    Sizes sizes(ask<size_t>(ort::kGetDimensionsCount, info));
    call(ort::kGetDimensions, info, sizes.data(), sizes.size());
    const int type = ask<int>(ort::kGetTensorElementType, info);
    ort::kReleaseTensorTypeAndShapeInfo.in(api)(info);
    return {type, sizes};
  }

  int64_t operand(const std::string& word) const {
    constexpr int kInt64 = 7;
    if (word.front() == '#') {
      const Input<int64_t> number = input<int64_t>(std::stoul(word.substr(1)), kInt64);
      if (number.count() != 1) throw std::runtime_error("a size is not one number");
      return *number.data;
    }
    const size_t dot = word.find('.');
    if (dot == std::string::npos) return std::stoll(word);
    return describe(ask<const ort::Value*>(ort::kGetInput, context_, size_t{std::stoul(word)}))
        .second.at(std::stoul(word.substr(dot + 1)));
  }

  int64_t evaluate(const std::vector<std::string>& words) const {
    using N = int64_t;
    static const std::map<std::string, N (*)(N, N)> operations{
        {"+", [](N a, N b) { return a + b; }},
        {"*", [](N a, N b) { return a * b; }},
        {"/", [](N a, N b) { return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0)); }},
        {"min", [](N a, N b) { return std::min(a, b); }},
        {"max", [](N a, N b) { return std::max(a, b); }},
        {"broadcast", [](N a, N b) { return a == 1 ? b : a; }}};
    Sizes stack;
    for (const std::string& word : words) {
      if (word == "?") return -1;
      const auto operation = operations.find(word);
      if (operation == operations.end()) {
        stack.push_back(operand(word));
        continue;
      }
      const N result = operation->second(stack.at(stack.size() - 2), stack.at(stack.size() - 1));
      stack.pop_back();
      stack.back() = result;
    }
    return stack.at(0);
  }

  ort::Context* context_;
  const std::vector<Formulas>& shapes_;
  std::vector<bool> is_allocated_;
};

using Compute = std::function<void(Call&)>;
// Gives nothing for a node of other types than it was written for.
using Factory = Compute (*)(const Attributes&);

struct Kernel {
  Compute compute;
  std::vector<Formulas> shapes;

  Kernel(Factory factory, const Attributes& attributes) : compute(factory(attributes)) {
    if (!compute)
      throw std::runtime_error("no kernel has these types; run `symport kernels` again");
    // A last shape of no axes is an empty part.
    for (const std::string& shape :
         parts_of(attributes.get<std::string>("symport_output_shapes") + ";", ';')) {
      shapes.emplace_back();
      for (const std::string& axis : parts_of(shape, ','))
        shapes.back().push_back(parts_of(axis, ' '));
    }
  }
};

struct Operator : ort::Operator {
  Operator(const char* domain, const char* op, Factory factory)
      : ort::Operator{}, domain(domain), op(op), factory(factory) {
    version = ort::kVersion;
    name = [](Self self) { return static_cast<const Operator*>(self)->op; };
    provider = [](Self) -> const char* { return nullptr; };  // the CPU
    input_count = output_count = [](Self) { return size_t{1}; };
    input_type = output_type = [](Self, size_t) { return ort::kAnyType; };
    input_kind = output_kind = [](Self, size_t) { return ort::kVariadic; };
    input_memory = [](Self, size_t) { return 0; };
    fewest_inputs = has_one_input_type = has_one_output_type = [](Self) { return 0; };
    fewest_outputs = first_version = [](Self) { return 1; };
    last_version = [](Self) { return 1000; };
    create = [](Self self, ort::Table, const ort::KernelInfo* info, void** kernel) {
      const Factory make = static_cast<const Operator*>(self)->factory;
      return status_of([&] { *kernel = new Kernel(make, Attributes(info)); });
    };
    compute = [](void* held, ort::Context* context) {
      return status_of([&] {
        const auto* const kernel = static_cast<const Kernel*>(held);
        Call run(context, kernel->shapes);
        kernel->compute(run);
        run.finish();
      });
    };
    destroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
  }

  const char* domain;
  const char* op;
  Factory factory;
};

// The operators must outlive every session.
inline ort::Status* register_all(ort::SessionOptions* options, const ort::Entrance* runtime,
                                 const std::deque<Operator>& operators) {
  api = runtime->table(ort::kVersion);
  if (!api)
    return ort::kCreateStatus.in(runtime->table(1))(ort::kFailure, "ONNX Runtime is too old");
  return status_of([&] {
    static const std::map<std::string, ort::Domain*> domains = [&] {
      std::map<std::string, ort::Domain*> all;
      for (const Operator& each : operators) {
        ort::Domain*& domain = all[each.domain];
        if (!domain) domain = ask<ort::Domain*>(ort::kCreateCustomOpDomain, each.domain);
        call(ort::kCustomOpDomainAdd, domain, &each);
      }
      return all;
    }();
    for (const auto& entry : domains) call(ort::kAddCustomOpDomain, options, entry.second);
  });
}

}  // namespace plugin
