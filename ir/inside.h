#pragma once

#include "ir/builder.h"

namespace symport {

// Builds inside a subgraph for as long as it lives.
class Inside {
 public:
  Inside(Builder& g, Graph& body) : g_(g), origin_(g.origin()) { g.enter(body); }
  Inside(const Inside&) = delete;
  Inside& operator=(const Inside&) = delete;
  ~Inside() {
    g_.leave();
    g_.set_origin(origin_);
  }

 private:
  Builder& g_;
  std::shared_ptr<const Origin> origin_;
};

}  // namespace symport
