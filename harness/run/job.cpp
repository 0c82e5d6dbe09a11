#include "harness/run/job.hpp"

#include <fmt/format.h>

#include <chrono>
#include <cstdlib>
#include <thread>

#include "harness/base/messages.hpp"
#include "locogym/error.hpp"

namespace locogym {

Job::Job() : cluster_(Cluster::join()) {
  if (!is_lead()) mute_repeated_messages(true);
}

std::vector<Json> Job::together(const std::function<Json()>& prepare) {
  if (!cluster_) return std::vector<Json>(1, prepare());
  Json own;
  try {
    own["value"] = prepare();
  } catch (const std::exception& error) {
    own["error"] = error.what();
  }
  std::vector<Json> values;
  for (const std::string& text : cluster_->all_gather(dump(own))) {
    const Json answer = Json::parse(text);
    if (answer.contains("error")) {
      refuse((values.empty() ? "" : fmt::format("rank {}: ", values.size())) +
             answer["error"].get<std::string>());
    }
    values.push_back(answer["value"]);
  }
  return values;
}

void Job::agree(const std::function<Json()>& prepare) {
  const std::vector<Json> values = together(prepare);
  for (size_t rank = 1; rank < values.size(); ++rank) {
    const Json differences = Json::diff(values.front(), values[rank]);
    if (differences.empty()) continue;
    const Json::json_pointer place(differences.front()["path"].get<std::string>());
    const auto shown = [&](const Json& value) {
      return value.contains(place) ? dump(value[place]) : "nothing";
    };
    refuse(fmt::format(
        "the ranks disagree on {}: rank 0 has {} and rank {} has {}. Give all the same command line, "
        "locogym, plugin and data.",
        place.to_string().substr(1), shown(values.front()), rank, shown(values[rank])));
  }
}

void Job::refuse(const std::string& message) {
  cluster_->finish();
  // Any other status would have mpirun kill the lead before it has spoken.
  if (!is_lead()) std::exit(0);
  throw UsageError(message);
}

int Job::end(int status, bool disorderly) {
  if (!cluster_) return status;
  if (!disorderly) {
    cluster_->finish();
    return is_lead() ? status : 0;
  }
  // The lead ends the job once it has recorded the cause. The others step in only if it does not.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(is_lead() ? 0 : 15);
  while (std::chrono::steady_clock::now() < deadline) {
    cluster_->poll();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  cluster_->abort(status);
  return status;
}

}  // namespace locogym
