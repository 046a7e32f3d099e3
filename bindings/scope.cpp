// Undoes temporary changes, whenever an interrupt comes. Python can raise between any two of its
// own steps, also in a `finally`, but not between a `with` and a manager that is native code. So
// the step that undoes a change is handed over here before the change is made.
#include "bindings/scope.h"

#include <algorithm>

namespace symport {
namespace {

// A step that fails for a reason of its own fails each time.
constexpr int kMostTries = 20;

// Runs the step until nothing cuts it short, and keeps the first thing that did.
void complete(const py::object& step, std::exception_ptr& first_error) {
  for (int tries = 0; tries < kMostTries; ++tries) {
    try {
      step();
      return;
    } catch (const py::error_already_set&) {
      if (!first_error) first_error = std::current_exception();
    }
  }
}

class Scope : public std::enable_shared_from_this<Scope> {
 public:
  explicit Scope(py::object start) : start_(std::move(start)) {}

  static void defer(py::object step) {
    if (open_.empty()) throw std::logic_error("a change is made outside any scope");
    open_.back()->steps_.push_back(std::move(step));
  }

  py::object enter() {
    open_.push_back(shared_from_this());
    try {
      return std::exchange(start_, py::none())();
    } catch (const py::error_already_set&) {
      close();
      throw;
    }
  }

  // Also closes each scope that was opened inside it and then abandoned.
  void close() {
    std::exception_ptr first_error;
    while (std::ranges::count(open_, shared_from_this()) > 0) {
      std::vector<py::object>& steps = open_.back()->steps_;
      if (steps.empty()) {
        open_.pop_back();
        continue;
      }
      const py::object step = std::move(steps.back());
      steps.pop_back();
      complete(step, first_error);
    }
    if (first_error) std::rethrow_exception(first_error);
  }

 private:
  static inline thread_local std::vector<std::shared_ptr<Scope>> open_;

  py::object start_;
  std::vector<py::object> steps_;
};

}  // namespace

void defer(py::object step) { Scope::defer(std::move(step)); }

void bind_scope(py::module_& module) {
  py::class_<Scope, std::shared_ptr<Scope>>(module, "Scope")
      .def(py::init<py::object>())
      .def("__enter__", &Scope::enter)
      .def("__exit__", [](Scope& self, const py::args&) { self.close(); })
      .def("run", [](Scope& self) {
        py::object result = self.enter();
        self.close();
        return result;
      });
  module.def("defer", defer);
  module.def("complete", [](const py::object& step, const py::args& /*what __exit__ gets*/) {
    std::exception_ptr error;
    complete(step, error);
    if (error) std::rethrow_exception(error);
  });
  module.def("hold", [](const py::object& lock) {
    py::object release = lock.attr("release");
    lock.attr("acquire")();
    defer(std::move(release));
  });
}

}  // namespace symport
