#include "exporter/resolve/refusal.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace symport {
namespace {

using Kind = Escape::Kind;

Location users_line(const Trace& trace, const Node& node) {
  const auto site = trace.sites.find(node.origin.get());
  if (site != trace.sites.end() && !site->second.users_line->file.empty() &&
      *site->second.location == node.origin->location)
    return *site->second.users_line;
  return node.origin ? node.origin->location : Location();
}

struct Wording {
  std::string assumed;
  std::string way_out;
};

Wording loop_wording(const std::string& source, bool follows_sizes, const std::string& why) {
  const std::string or_static =
      follows_sizes ? ". Or leave the axis static; or, if the count is the same at all the sizes "
                      "that you need, give dynamic_shapes a torch.export.Dim with that min and max"
                    : "";
  if (why.empty()) {
    return {fmt::format("a number of steps or items here follows {}, and they go to code that "
                        "symport cannot make a Loop of",
                        source),
            "Go through them with a `for` statement, and join what it collects with torch.stack or "
            "torch.cat" +
                or_static};
  }
  return {
      fmt::format("the number of steps here follows {}, and the loop cannot be shown to repeat: {}",
                  source, why),
      "Let each step hand on only tensors, numbers, and lists that it appends those to" +
          or_static};
}

Wording pieces_wording(const std::string& source) {
  return {fmt::format("a tensor is taken apart here into a number of pieces that follows {}, and a "
                      "trace holds only the example's steps with them",
                      source),
          "Work on the whole tensor, as with unfold or reshape; or go through the pieces with a "
          "`for` statement; or leave the axis static"};
}

Wording wording_of(const Guard& guard, const std::string& source, const std::string& why) {
  const bool follows_sizes = guard.follows == Follows::Sizes;
  const std::string or_static = follows_sizes ? ", or leave the axis static" : "";
  const std::string as_node = "wrap the function in symport.opaque to get one custom node";
  if (!guard.escape) {
    return {fmt::format("{} acts in a way that follows {}, and the file could have it only for {}",
                        guard.node->origin->op, source, guard.text),
            guard.node->is("aten::squeeze")
                ? "Name the axes to squeeze, or give an example in which that axis is longer than 1"
                : "Give that argument a fixed value" + or_static};
  }
  switch (guard.escape->kind) {
    case Kind::Branch:
      return {
          fmt::format("the example takes this side only with {}, and the other side cannot be in "
                      "the same file: {}",
                      guard.text, why),
          "Make the two sides give results of one kind, or export a file for each side with an "
          "example "
          "that takes it" +
              or_static};
    case Kind::Key:
      return {
          fmt::format("a number that follows {} is a key or an index here, so the file would "
                      "always use the example's entry. symport can export only a dict or a list "
                      "that the line names, and that has at most 256 keys",
                      source),
          "Put the entries in a tensor and index that, with torch.where for keys that it lacks" +
              or_static};
    case Kind::Text:
      return {fmt::format("a number that follows {} becomes text here, and the file would always "
                          "act on the example's text",
                          source),
              "Compute what you need from the number itself, or " + as_node + or_static};
    case Kind::NativeSize:
      return {fmt::format("compiled code reads a size here that follows {}, and no formula gives "
                          "what it does with it",
                          source),
              "Read the size in Python, or " + as_node + or_static};
    case Kind::Array:
      return {
          fmt::format("the elements of a tensor that follows {} go to NumPy or a list here, and "
                      "the file would act as if they were always the example's",
                      source),
          "Compute with tensor operators instead, or " + as_node};
    case Kind::Pointer:
      return {
          "a tensor's address in memory is taken here, and a trace does not see what is done with "
          "it",
          "If it goes to a compiled kernel, write `kernel = symport.opaque(kernel)`, and each call "
          "becomes one custom node. Otherwise remove that use"};
    case Kind::Captured:
      return {
          "this call becomes one node, but it reads a tensor that follows the model's inputs and "
          "is none of its arguments, such as one in an attribute or a list",
          "Pass that tensor as an argument"};
    case Kind::Handler:
      return {
          "this operator may raise on other inputs, and the model catches the error, but a file "
          "has no `except` and would always go on as the example did",
          "Test for the case with `if`, and both sides are exported; a function of torch.linalg "
          "has an `_ex` form whose `info` tells"};
    case Kind::Seeded:
      return {
          fmt::format("these random numbers come from a generator that forward seeds, so the file "
                      "must store them, but they follow {}",
                      source),
          "Draw them once, as many as can be needed, and keep them in a buffer; or do not seed "
          "the generator in forward"};
    case Kind::Autograd:
      return {
          "autograd or torch.func keeps the example's sizes here, and no formula gives what it "
          "does at other sizes",
          "Write this step with ordinary operators, or leave the axis static"};
    default:
      return {
          fmt::format("a number that follows {} goes to code here that symport cannot record, so "
                      "the file would always use the example's value, {}",
                      source, guard.expected),
          "Compute with tensor operators instead, or " + as_node + or_static};
  }
}

}  // namespace

Refusal refusal_at(const Trace& trace, const Node& node, const std::string& sentences) {
  const Location own = users_line(trace, node);
  std::string message =
      own.file.empty() ? sentences : fmt::format("{}: {}", to_string(own), sentences);
  if (node.origin && own != node.origin->location)
    message += fmt::format("\nThis is inside a library, at {}.", to_string(node.origin->location));
  return {message, trace.function_of(node)};
}

Refusal refusal_of(const Trace& trace, const Guard& guard, Obstacle obstacle,
                   const std::string& why) {
  const bool follows_sizes = guard.follows == Follows::Sizes;
  const std::set<std::string> axes =
      follows_sizes ? Ingredients(guard).axes : std::set<std::string>();
  const std::string source =
      axes.empty() ? "the data"
                   : fmt::format("the dynamic {} '{}'", axes.size() > 1 ? "axes" : "axis",
                                 fmt::join(axes, "' and '"));
  const Wording wording =
      obstacle == Obstacle::Loop && !guard.escape && why.empty() ? pieces_wording(source)
      : obstacle == Obstacle::Loop ? loop_wording(source, follows_sizes, why)
      : obstacle != Obstacle::TooManySides
          ? wording_of(guard, source, why)
          : Wording{
                "later code depends on how this branch and others went, and the file would need "
                "a copy of that code for each of too many combinations",
                "Choose with torch.where or torch.cond, or keep counters and flags in "
                "tensors and not in Python variables"};
  const bool may_vouch = obstacle == Obstacle::Fixed && !guard.place().file.empty() &&
                         !guard.is(Kind::Captured) && !guard.is(Kind::Seeded) && guard.escape &&
                         !guard.is_branch();
  Refusal refusal = refusal_at(
      trace, *guard.node,
      fmt::format("{}. {}.{}", wording.assumed, wording.way_out,
                  may_vouch ? fmt::format("\nOnly if it never affects a result, pass "
                                          "vouch=[\"{}\"]. If it does, that file is wrong.",
                                          without_folder(guard.place()))
                            : ""));
  if (obstacle == Obstacle::TooManySides) refusal.endless_at = 0;
  if (obstacle == Obstacle::Loop && guard.is_branch())
    refusal.endless_at = guard.escape->site.instruction;
  return refusal;
}

bool is_vouched(const Trace& trace, const Node& node, const std::vector<Location>& lines) {
  return std::ranges::any_of(lines, [&](const Location& line) {
    const auto matches = [&](const Location& place) {
      return place.line == line.line && ("/" + place.file).ends_with("/" + line.file);
    };
    return matches(node.origin->location) || matches(users_line(trace, node));
  });
}

}  // namespace symport
