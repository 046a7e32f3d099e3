#include "exporter/proto/writer.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "exporter/proto/folder.h"
#include "exporter/proto/layout.h"
#include "exporter/proto/staged_file.h"

namespace symport {
namespace {

namespace fs = std::filesystem;

// onnx.load takes any two dots in a row for a step out of the folder. They are escaped and not
// dropped, so that "a..onnx" and "a.onnx" do not share their data.
std::string data_name_of(const fs::path& graph, const std::string& suffix) {
  std::string name;
  for (const char letter : graph.filename().string() + suffix) {
    if (letter == '.' && name.ends_with('.')) name.replace(name.size() - 1, 1, "%2E");
    name += letter;
  }
  return name;
}

// A runtime that is given a link looks for the data beside the link.
void require_no_other_data(const fs::path& destination, const fs::path& data) {
  const fs::path found = fs::absolute(destination).parent_path() / data.filename();
  if (!fs::exists(found) || (fs::exists(data) && fs::equivalent(found, data))) return;
  fail(
      "{} is a link to another folder, so its weights go to {}. A runtime that opens the link "
      "would read {} in their place; move that file away, or export to the link's target",
      destination.string(), data.string(), found.string());
}

void require_fit(const Layout& layout) {
  if (layout.fits_protobuf()) return;
  fail(
      "the model passes protobuf's limit of 2 GB for one file; export it to a path, with "
      "external_data=True");
}

ByteSink sink_of(StagedFile& file) {
  return [&file](std::span<const std::byte> bytes) { file.write(bytes); };
}

void write_graph(const Layout& layout, StagedFile& file) {
  require_fit(layout);
  layout.write_graph(sink_of(file));
  file.close();
}

}  // namespace

// Holds a graph and its data under the names by which they know each other.
class StagingFolder {
 public:
  explicit StagingFolder(const fs::path& target)
      : path(create_beside(target, [](const char* name) { return ::mkdir(name, ACCESSPERMS); })) {}
  StagingFolder(const StagingFolder&) = delete;
  StagingFolder& operator=(const StagingFolder&) = delete;
  ~StagingFolder() { ::rmdir(path.c_str()); }

  const fs::path path;
};

class StagedModel::Files {
 public:
  Files(const Model& model, fs::path destination, WriteOptions options)
      : options_(std::move(options)),
        encoded_(encode(model, options_)),
        destination_(std::move(destination)),
        target_(target_of(destination_).value_or("")) {
    const Layout inside(encoded_, options_, "");
    if (target_.empty()) {
      require_fit(inside);
      return;
    }
    data_target_ = target_.parent_path() / data_name_of(target_, options_.data_suffix);
    const Layout apart(encoded_, options_, data_target_.filename());
    if (options_.external_data.value_or(!inside.fits_protobuf()) && apart.has_data_file()) {
      stage_with_data(apart);
    } else {
      // The weights may move in from a file that fewer people can read.
      const std::vector<fs::path> old_data = data_of_old_graph();
      write_graph(inside, graph_.emplace(target_, "", old_data.empty() ? "" : old_data.front()));
    }
  }

  std::optional<fs::path> path() const {
    return graph_ ? std::optional(graph_->temporary()) : std::nullopt;
  }

  void commit() {
    if (options_.checkpoint) options_.checkpoint();
    if (target_.empty()) {
      write_graph(Layout(encoded_, options_, ""), graph_.emplace(destination_));
      return graph_->commit();
    }
    if (!data_ && data_of_old_graph().empty()) return graph_->commit();

    // All waiting and all that may well fail comes before the first change.
    const bool replaces = is_taken(target_) || is_taken(data_target_);
    if (replaces) graph_->sync();
    if (replaces && data_) data_->sync();
    const ReplacementLock lock(target_);
    std::vector<fs::path> stale = data_of_old_graph();
    if (data_) std::erase(stale, data_target_);
    if (data_ && is_taken(target_)) {
      replace_both();
    } else {
      if (data_) data_->commit();
      graph_->commit();
    }
    for (const fs::path& file : stale) {
      ::unlink(file.c_str());
      if (file.parent_path() != target_.parent_path()) ::rmdir(file.parent_path().c_str());
    }
    if (!stale.empty()) sync_folder(target_.parent_path());
  }

 private:
  void stage_with_data(const Layout& layout) {
    require_no_other_data(destination_, data_target_);
    const fs::path& folder = folder_.emplace(target_).path;
    write_graph(layout, graph_.emplace(target_, folder / "model.onnx", ""));
    layout.write_data(
        sink_of(data_.emplace(data_target_, folder / data_target_.filename(), target_)));
    data_->close();
  }

  // No call renames two files at once. So a bridge takes the old graph's place first: the new
  // graph, but with the data where it is staged. Then the data's name is nobody's, and can change
  // hands.
  void replace_both() {
    const fs::path& folder = folder_->path;
    StagedFile bridge(target_);
    write_graph(Layout(encoded_, options_, folder.filename() / data_target_.filename()), bridge);
    sync_folder(folder);
    sync_folder(target_.parent_path());
    try {
      bridge.commit();
      if (::unlink(data_target_.c_str()) != 0 && errno != ENOENT) cannot_write(data_target_, errno);
      sync_folder(target_.parent_path());
      // Nothing waits while the data has two names, as onnx.load refuses such a file. Where no file
      // can have two, the bridge is without data for that instant.
      if (::link(data_->temporary().c_str(), data_target_.c_str()) != 0) data_->rename();
      graph_->rename();
    } catch (...) {
      if (bridge.temporary().empty()) data_->keep();
      throw;
    }
    data_.reset();
    sync_folder(target_.parent_path());
    sync_folder(folder);
  }

  // The files that the old graph names, of those that an export to it could have written.
  std::vector<fs::path> data_of_old_graph() const {
    std::vector<fs::path> files;
    for (const fs::path location : data_locations(target_)) {
      const fs::path name = location.filename();
      const fs::path file = target_.parent_path() / location;
      const bool is_named =
          name == data_target_.filename() || name == target_.filename().string() + ".data";
      const bool is_placed = !location.has_parent_path() || (is_temporary(location.parent_path()) &&
                                                             !fs::is_symlink(file.parent_path()));
      if (is_named && is_placed && fs::is_regular_file(fs::symlink_status(file))) {
        files.push_back(file);
      }
    }
    return files;
  }

  WriteOptions options_;
  EncodedModel encoded_;
  fs::path destination_;
  fs::path target_;  // empty for a device or a pipe
  fs::path data_target_;
  std::optional<StagingFolder> folder_;
  std::optional<StagedFile> graph_;
  std::optional<StagedFile> data_;
};

StagedModel::StagedModel(const Model& model, const fs::path& destination,
                         const WriteOptions& options)
    : files_(std::make_unique<Files>(model, destination, options)) {}

StagedModel::~StagedModel() = default;

std::optional<fs::path> StagedModel::path() const { return files_ ? files_->path() : std::nullopt; }

void StagedModel::commit() {
  if (const std::unique_ptr<Files> files = std::move(files_)) files->commit();
}

void write_model(const Model& model, const fs::path& path, const WriteOptions& options) {
  StagedModel(model, path, options).commit();
}

void write_model(const Model& model, const ByteSink& sink, const WriteOptions& options) {
  const EncodedModel encoded = encode(model, options);
  const Layout layout(encoded, options, "");
  require_fit(layout);
  layout.write_graph(sink);
}

}  // namespace symport
