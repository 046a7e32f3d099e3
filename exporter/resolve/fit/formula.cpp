#include "exporter/resolve/fit/formula.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

namespace symport {
namespace {

using Kind = Formula::Kind;

// Pairs of features grow quadratically, and so does the chance of a coincidence.
constexpr size_t kMostPairedFeatures = 12;
constexpr int kLargestDivisor = 64;
// A real constant may have passed through float32.
constexpr double kRealPrecision = 1e-6;

double apply(const Formula& formula, double f, double g) {
  switch (formula.kind) {
    case Kind::Affine:
      return formula.a * f + formula.b;
    case Kind::FloorDiv:
      return std::floor((f + formula.b) / formula.a);
    case Kind::Power:
      return formula.a * std::pow(f, formula.b);
    case Kind::Sum:
      return f + formula.a * g + formula.b;
    case Kind::Product:
      return formula.a * f * g;
    case Kind::Quotient:
      return formula.a * f / g;
    default:
      return std::floor(formula.a * f);
  }
}

// What is nearly a whole number was meant to be one.
double tidy(double value) {
  const double whole = std::round(value);
  return std::abs(value - whole) <= kRealPrecision * std::max(1.0, std::abs(whole)) ? whole : value;
}

class Fitter {
 public:
  Fitter(const Reals& target, const std::vector<Reals>& features, bool integral)
      : target_(target), features_(features), integral_(integral) {
    std::set<Reals> seen;
    for (size_t i = 0; i < features.size(); ++i) {
      if (!is_constant(features[i]) && seen.insert(features[i]).second) useful_.push_back(i);
    }
    // The largest observation determines a ratio best.
    anchor_ =
        std::ranges::max_element(target, {}, [](double x) { return std::abs(x); }) - target.begin();
  }

  std::optional<Formula> search() {
    const double t = target_[anchor_];
    const bool found =
        singles([&](size_t f, double) { return accept({Kind::Affine, f, f, 1, 0}, 0); }) ||
        singles([&](size_t f, double x) { return accept({Kind::Affine, f, f, 1, t - x}, 1); }) ||
        singles([&](size_t f, double x) { return accept({Kind::Affine, f, f, t / x, 0}, 1); }) ||
        singles([&](size_t f, double x) { return power(f, x, t); }) ||
        pairs([&](size_t f, size_t g, double x, double y) {
          return accept({Kind::Product, f, g, t / (x * y), 0}, 1) ||
                 accept({Kind::Sum, f, g, 1, t - x - y}, 1) ||
                 accept({Kind::Sum, f, g, -1, t - x + y}, 1) ||
                 (!integral_ && accept({Kind::Quotient, f, g, t * y / x, 0}, 1));
        }) ||
        singles([&](size_t f, double x) { return line(f, x, t); }) ||
        (integral_ && singles([&](size_t f, double) { return division(f) || fraction(f); }));
    return found ? found_ : std::nullopt;
  }

 private:
  bool singles(const std::function<bool(size_t, double)>& attempt) const {
    return std::ranges::any_of(useful_,
                               [&](size_t f) { return attempt(f, features_[f][anchor_]); });
  }

  bool pairs(const std::function<bool(size_t, size_t, double, double)>& attempt) const {
    const size_t count = std::min(useful_.size(), kMostPairedFeatures);
    for (size_t i = 0; i < count * count; ++i) {
      const size_t f = useful_[i / count];
      const size_t g = useful_[i % count];
      if (attempt(f, g, features_[f][anchor_], features_[g][anchor_])) return true;
    }
    return false;
  }

  bool power(size_t f, double x, double t) {
    return !integral_ && std::ranges::any_of(Reals{0.5, -0.5, -1, 2, -2}, [&](double exponent) {
      return accept({Kind::Power, f, f, t / std::pow(x, exponent), exponent}, 1);
    });
  }

  bool line(size_t f, double x, double t) {
    const Reals& values = features_[f];
    const auto other =
        std::ranges::max_element(values, {}, [&](double y) { return std::abs(y - x); });
    const double slope = tidy((t - target_[other - values.begin()]) / (x - *other));
    return accept({Kind::Affine, f, f, slope, t - slope * x}, 2);
  }

  // Only a divisor and an offset that the observations single out will do.
  bool division(size_t f) {
    std::vector<Formula> fitting;
    for (int divisor = 2; divisor <= kLargestDivisor; ++divisor) {
      for (int offset = -4 * divisor; offset <= 4 * divisor; ++offset) {
        if (accept({Kind::FloorDiv, f, f, 1.0 * divisor, 1.0 * offset}, 2))
          fitting.push_back(*found_);
      }
    }
    // Plain floor and ceiling are far likelier than their neighbours.
    if (fitting.size() > 1)
      std::erase_if(fitting, [](auto& x) { return x.b != 0 && x.b != x.a - 1; });
    if (fitting.size() == 1) found_ = fitting.front();
    return fitting.size() == 1;
  }

  // int(n * 0.7), with a factor of at most two decimals.
  bool fraction(size_t f) {
    for (const int step : {10, 5, 1}) {
      std::vector<Formula> fitting;
      for (int hundredths = step; hundredths <= 400; hundredths += step) {
        if (accept({Kind::Floor, f, f, hundredths / 100.0, 0}, 2)) fitting.push_back(*found_);
      }
      if (!fitting.empty()) return fitting.size() == 1;
    }
    return false;
  }

  bool accept(Formula formula, size_t free_numbers) {
    formula.a = tidy(formula.a);
    formula.b = tidy(formula.b);
    if (!std::isfinite(formula.a) || !std::isfinite(formula.b)) return false;
    const bool is_whole = formula.a == std::round(formula.a) && formula.b == std::round(formula.b);
    if (integral_ && !is_whole && formula.kind != Kind::Floor) return false;
    std::set<std::pair<double, double>> cases;
    for (size_t k = 0; k < target_.size(); ++k) {
      const double f = features_[formula.f][k];
      const double g = features_[formula.g][k];
      const double slack = integral_ ? 0 : kRealPrecision * std::abs(target_[k]);
      if (!(std::abs(apply(formula, f, g) - target_[k]) <= slack)) return false;
      cases.emplace(f, g);
    }
    if (cases.size() < free_numbers + 2 - (free_numbers > 1)) return false;
    found_ = formula;
    return true;
  }

  const Reals& target_;
  const std::vector<Reals>& features_;
  bool integral_;
  std::vector<size_t> useful_;
  size_t anchor_;
  std::optional<Formula> found_;
};

}  // namespace

bool is_constant(const Reals& values) {
  const auto differ = [](double a, double b) {
    return a != b && !(std::isnan(a) && std::isnan(b));
  };
  return std::ranges::adjacent_find(values, differ) == values.end();
}

std::optional<Formula> fit(const Reals& target, const std::vector<Reals>& features, bool integral) {
  return Fitter(target, features, integral).search();
}

}  // namespace symport
