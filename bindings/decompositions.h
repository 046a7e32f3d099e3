#pragma once

#include <map>
#include <variant>

#include "exporter/lowering/lower.h"

namespace symport {

// Asks symport._fallback.decompositions, once for each operator and kind of arguments.
class PythonDecomposer {
 public:
  std::shared_ptr<const Decomposition> operator()(const Call& call, const DimTable& dims) const;

 private:
  // The text says why PyTorch's decomposition is of no use.
  using Answer = std::variant<std::shared_ptr<const Decomposition>, std::string>;

  // Shared, since the hooks are copied for each lowering.
  std::shared_ptr<std::map<std::string, Answer>> answers_ =
      std::make_shared<std::map<std::string, Answer>>();
};

}  // namespace symport
