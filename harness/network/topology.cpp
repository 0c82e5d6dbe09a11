#include "harness/network/topology.hpp"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>

#include "harness/base/json_input.hpp"
#include "harness/base/units.hpp"

namespace locogym {
namespace {

struct NetworkPreset {
  const char* name;
  const char* bandwidth;
  const char* latency;
};

constexpr std::array<NetworkPreset, 5> kNetworkPresets{{{"datacenter", "100Gbit", "10us"},
                                                        {"lan", "1Gbit", "250us"},
                                                        {"cloud", "1Gbit", "30ms"},
                                                        {"wan", "100Mbit", "50ms"},
                                                        {"broadband", "20Mbit", "25ms"}}};

Json named_topology(const std::string& name) {
  std::vector<std::string> names{"link"};
  if (name == "link") return Json::object();
  for (const NetworkPreset& preset : kNetworkPresets) {
    if (name == preset.name) return {{"bandwidth", preset.bandwidth}, {"latency", preset.latency}};
    names.emplace_back(preset.name);
  }
  if (name.find_first_of("/.") != std::string::npos || std::filesystem::exists(name)) {
    return read_json(name, "topology file");
  }
  throw UsageError(
      fmt::format("unknown network '{}'. {} Or name a JSON topology.", name, suggest(name, names)));
}

// One object of a topology, with the words that name it in messages.
class TopologyPart {
 public:
  TopologyPart(const Json& object, const std::vector<std::string>& keys, std::string what)
      : object_(object), what_(std::move(what)) {
    require_known_keys(object, keys, what_);
  }

  [[nodiscard]] bool has(const char* key) const { return object_.contains(key); }
  [[noreturn]] void refuse(std::string_view reason) const {
    throw UsageError(fmt::format("{} {}", what_, reason));
  }

  double bandwidth(const char* key) const { return parse_bandwidth(text(key), name_of(key)); }
  double duration(const char* key) const { return parse_duration(text(key), name_of(key)); }
  double factor(const char* key) const {
    const Json number = Json::parse(text(key), nullptr, /*allow_exceptions=*/false);
    if (number.is_number() && number >= 1e-9 && number <= 1e9) return number.get<double>();
    throw UsageError(fmt::format("{} is '{}'; write a number above zero", name_of(key), text(key)));
  }

  [[nodiscard]] Link link_over(const Link& fallback) const {
    return {has("bandwidth") ? bandwidth("bandwidth") : fallback.bytes_per_second,
            has("latency") ? duration("latency") : fallback.latency};
  }

  // The object or list under `key`; an empty one if there is none.
  [[nodiscard]] Json collection(const char* key, const Json& empty) const {
    Json found = object_.value(key, empty);
    if (found.type() != empty.type()) {
      throw UsageError(
          fmt::format("{} must be a JSON {}, not {}", name_of(key), empty.type_name(), found.type_name()));
    }
    return found;
  }

  [[nodiscard]] int node_number(const std::string& text) const {
    int node = -1;
    const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), node);
    if (error != std::errc() || *rest != '\0' || node < 0) {
      refuse(fmt::format("has '{}' as a node; nodes are numbered 0, 1, 2 and so on", text));
    }
    return node;
  }

 private:
  std::string text(const char* key) const {
    return object_[key].is_string() ? object_[key].get<std::string>() : dump(object_[key]);
  }
  std::string name_of(const char* key) const { return fmt::format("'{}' of {}", key, what_); }

  const Json& object_;
  std::string what_;
};

void read_regions(const TopologyPart& top, Network& network) {
  std::vector<std::string> names;
  const Json regions = top.collection("regions", Json::object());
  for (const auto& [name, value] : regions.items()) {
    const TopologyPart region(value, {"nodes", "bandwidth", "latency"},
                              fmt::format("region '{}' of network '{}'", name, network.name));
    const int index = static_cast<int>(names.size());
    names.push_back(name);
    network.region_links[{index, index}] = region.link_over(network.link);
    const Json nodes = region.collection("nodes", Json::array());
    if (nodes.empty()) region.refuse(R"(has no nodes; list them, as in "nodes": [0, 1])");
    for (const Json& node : nodes) {
      if (!network.sites.emplace(region.node_number(dump(node)), Site{index}).second) {
        region.refuse(fmt::format("lists node {}, which already has a region; keep one", node.dump()));
      }
    }
  }
  for (const Json& value : top.collection("links", Json::array())) {
    const TopologyPart link(value, {"between", "bandwidth", "latency"},
                            fmt::format("a link of network '{}'", network.name));
    std::vector<int> ends;
    for (const Json& end : link.collection("between", Json::array())) {
      const std::string name = end.is_string() ? end.get<std::string>() : end.dump();
      const auto found = std::ranges::find(names, name);
      if (found == names.end())
        link.refuse(fmt::format("has no region '{}'. {}", name, suggest(name, names)));
      ends.push_back(static_cast<int>(found - names.begin()));
    }
    if (ends.size() != 2 || ends[0] == ends[1]) {
      link.refuse(R"(must name two different regions, as in "between": ["eu", "us"])");
    }
    if (!network.region_links.emplace(std::minmax(ends[0], ends[1]), link.link_over(network.link)).second) {
      link.refuse(fmt::format("joins '{}' and '{}' a second time; keep one", names[ends[0]], names[ends[1]]));
    }
  }
}

}  // namespace

Json topology_of(const std::string& text) {
  const Spec spec = Spec::parse(text);
  Json topology = named_topology(spec.name);
  const Json settings(spec.settings);
  require_known_keys(settings, {"bandwidth", "latency", "step", "tflops"}, fmt::format("network '{}'", text));
  if (!topology.is_object()) return topology;  // for network_from to refuse
  if (settings.contains("step") || settings.contains("tflops")) {
    for (const char* key : {"step", "tflops"}) topology.erase(key);
  }
  topology.update(settings);
  return topology;
}

Network network_from(const Json& topology, const std::string& name) {
  const TopologyPart top(topology, {"bandwidth", "latency", "step", "tflops", "regions", "links", "nodes"},
                         fmt::format("network '{}'", name));
  if (!top.has("bandwidth"))
    top.refuse("has no bandwidth; give one, as in link:bandwidth=100Mbit,latency=20ms");
  if (top.has("step") && top.has("tflops")) top.refuse("sets both step and tflops; keep one");
  Network network{.name = name, .link = top.link_over({})};
  if (top.has("step")) network.step_seconds = top.duration("step");
  if (top.has("tflops")) network.flops_per_second = 1e12 * top.factor("tflops");
  read_regions(top, network);
  const Json nodes = top.collection("nodes", Json::object());
  for (const auto& [number, value] : nodes.items()) {
    const TopologyPart node(value, {"uplink", "slowdown"},
                            fmt::format("node {} of network '{}'", number, name));
    Site& site = network.sites[top.node_number(number)];
    if (node.has("uplink")) site.uplink = node.bandwidth("uplink");
    if (node.has("slowdown")) site.slowdown = node.factor("slowdown");
  }
  return network;
}

}  // namespace locogym
