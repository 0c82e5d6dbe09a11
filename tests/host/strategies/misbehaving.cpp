// One misdeed for each value of the option `deed`, at step 2 of node 1.

#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <locogym/strategy.hpp>
#include <thread>

namespace {

constexpr int kSocket = 3;
constexpr int kRegion = 4;

int steps_of_all_nodes = 0;

// Shows where the library has been loaded.
const bool kLeftTrace = std::ofstream("loaded-here").good();

void send_raw(const std::string& bytes) {
  if (write(kSocket, bytes.data(), bytes.size()) < 0) std::abort();
}

void send_head(const std::string& head) {
  const auto length = static_cast<uint32_t>(head.size());
  send_raw(std::string(reinterpret_cast<const char*>(&length), sizeof length) + head);
}

class Misbehaving final : public locogym::CommunicationModule {
 public:
  explicit Misbehaving(locogym::Options& options)
      : deed_(options.text("deed", "none", "what to do")),
        marker_(options.text("marker", "", "a name for its process")) {}

  void init_node(locogym::Node& /*node*/) override {
    if (!marker_.empty()) prctl(PR_SET_NAME, marker_.c_str());
  }

  void communicate(locogym::Node& node) override {
    if (deed_ == "global") node.flat_parameters()[0] += 1e-5 * ++steps_of_all_nodes;
    if (node.rank() == 1 && node.local_step() == 2) misbehave(node);
    node.comm().all_reduce(node.flat_parameters(), locogym::Reduce::mean);
  }

 private:
  void misbehave(locogym::Node& node) const {
    if (deed_ == "crash") std::abort();
    if (deed_ == "exit") std::_Exit(0);
    if (deed_ == "throw") throw std::runtime_error("thrown on purpose");
    while (deed_ == "loop") std::this_thread::yield();
    while (deed_ == "chatter") std::puts("chatter");
    while (deed_ == "barriers") node.comm().subgroup({1}).barrier();
    if (deed_ == "memory") at::ones({100'000'000});
    for (int i = 0; deed_ == "unreceived" && i < 100; ++i) node.comm().send(at::ones({1'000'000}), 0);
    for (int i = 0; deed_ == "threads" && i < 12; ++i) std::thread(pause).detach();
    for (int i = 0; deed_ == "files" && i < 11000; ++i) std::ofstream(std::to_string(i));
    if (deed_ == "shrink" && ftruncate(kRegion, 0) != 0) throw std::runtime_error("the region is sealed");
    if (deed_ == "hang-up") shutdown(kSocket, SHUT_WR);
    if (deed_ == "garbage") send_raw("not a message");
    if (deed_ == "not-json") send_head("{]");
    if (deed_ == "deep") send_head(std::string(100'000, '['));
    if (deed_ == "huge") send_head(R"({"kind": "issue", "tensors": [["float32", 4611686018427387904]]})");
    if (deed_ == "stray-wait") send_head(R"({"kind": "wait", "id": 12345})");
    if (deed_ == "outsider") {
      send_head(R"({"kind": "issue", "id": 99, "operation": "barrier", "members": [1, 7], "dtype": "uint8",
                    "elements": 0, "reduce": "sum", "peer": 0, "tag": 0})");
    }
  }

  std::string deed_;
  std::string marker_;
};

}  // namespace

LOCOGYM_STRATEGY("misbehaving", locogym::communicate_optimize<Misbehaving>)
