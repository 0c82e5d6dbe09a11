#include "harness/host/native_child.hpp"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <ATen/core/grad_mode.h>
#include <unistd.h>

#include <cstring>

#include "harness/base/child_process.hpp"
#include "harness/base/resources.hpp"
#include "harness/checkpoint/kept_state.hpp"
#include "harness/comm/device_stream.hpp"
#include "harness/host/region.hpp"
#include "harness/host/relay.hpp"
#include "harness/plugins/catalogue.hpp"
#include "harness/toolkit/abilities.hpp"

namespace locogym {
namespace {

// `move` is read or write. Once the harness has hung up there is nothing left to do.
template <class Move, class Byte>
void move_all(Move move, Byte* bytes, size_t size) {
  while (size > 0) {
    const ssize_t count = move(kChildSocket, bytes, size);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) std::_Exit(0);
    bytes += count;
    size -= count;
  }
}

Message hear_harness() {
  return read_message([](char* bytes, size_t size) { move_all(::read, bytes, size); });
}

// A Channel whose calls are made by the harness.
class SocketChannel final : public Channel {
 public:
  struct Call final : Ticket {
    Call(SocketChannel& owner, int64_t number, bool awaits_result)
        : channel(owner), id(number), in_flight(awaits_result) {
      channel.calls_in_flight += in_flight ? 1 : 0;
    }
    ~Call() override {
      if (!in_flight) return;
      --channel.calls_in_flight;
      channel.dropped.push_back(id);
    }

    SocketChannel& channel;
    int64_t id;
    bool in_flight;
  };

  static int64_t id_of(Ticket& ticket) { return dynamic_cast<Call&>(ticket).id; }

  std::shared_ptr<Ticket> issue(Request request) override {
    tell(message_for(request, next_id));
    return std::make_shared<Call>(*this, next_id++, request.signature.operation != Operation::send);
  }

  Reply wait(Ticket& ticket) override {
    auto& call = dynamic_cast<Call&>(ticket);
    call.in_flight = false;
    --calls_in_flight;
    tell({{{"kind", "wait"}, {"id", call.id}}});
    Message result = hear_harness();
    return {std::move(result.tensors), result.head["source"], result.head["absent"],
            result.head.value("loss", "")};
  }

  Answer ask(const Question& question) override {
    std::vector<int64_t> ids;
    ids.reserve(question.tickets.size());
    for (Ticket* ticket : question.tickets) ids.push_back(id_of(*ticket));
    tell(message_for(question, ids));
    if (question.about == Question::About::score) return {};
    const Message result = hear_harness();
    return {result.head["numbers"], result.head["now"]};
  }

  void tell(Message message) {
    std::fflush(nullptr);
    message.head["dropped"] = std::exchange(dropped, {});
    // The kernel then brings this process's CPU time up to date for the harness to read.
    ThreadClock::nanoseconds();
    write_message(message, [](const char* bytes, size_t size) { move_all(::write, bytes, size); });
  }

  int64_t next_id = 0;
  int64_t calls_in_flight = 0;
  std::vector<int64_t> dropped;
};

StrategySource strategy_asked_for(const Message& request) {
  std::optional<PluginFile> file;
  if (request.head.contains("library")) file = PluginFile{request.text("library"), {}};
  return find_strategy({request.text("name"), request.head["settings"]}, file);
}

class NativeNode {
 public:
  NativeNode(const Message& load, std::shared_ptr<SocketChannel> channel)
      : channel_(std::move(channel)),
        layout_(std::make_shared<Layout>(Region::layout_from(load.head["model"]))),
        region_(*layout_, Descriptor(kChildRegion)),
        replica_({layout_, region_.parameters, region_.buffers, region_.counters, at::empty({0})}),
        node_({load.head["rank"], load.head["nodes"], load.head["steps"], load.head["seed"],
               load.head["shard_size"]},
              replica_, channel_, Group::world(load.head["nodes"], /*harness=*/false, load.head["servers"])),
        strategy_(strategy_asked_for(load).create()) {
    // Every view of the replica's gradients follows its storage into the region.
    replica_.gradients().storage().set_data_ptr_noswap(
        {region_.gradients.storage().mutable_data(), at::kCPU});
  }

  [[nodiscard]] Message abilities() const {
    const auto [has_server, serves_regions, rejoins_itself] = abilities_of(*strategy_);
    return {{{"abilities",
              {has_server ? "serve" : "", serves_regions ? "serves_regions" : "",
               rejoins_itself ? "rejoin" : ""}}}};
  }

  Message train(const std::string& kind, const Message& request) {
    touch_rows(request.tensors);
    if (kind == "zero_grad" || kind == "serve" || kind == "rejoin") node_.begin_step(request.integer("step"));
    if (kind == "init_node") strategy_->init_node(node_);
    if (kind == "zero_grad") strategy_->zero_grad(node_);
    if (kind == "step") strategy_->step(node_);
    if (kind == "init_server") dynamic_cast<Server&>(*strategy_).init_server(node_);
    if (kind == "serve") dynamic_cast<Server&>(*strategy_).serve(node_);
    if (kind == "rejoin") dynamic_cast<Rejoiner&>(*strategy_).rejoin(node_);
    node_.adopt_rebound();

    const results::NodeReport news = node_.take_news();
    Message done{Json::object()};
    std::vector<double> values;
    for (const results::CurvePoint& point : news.curves) {
      done.head["curves"].push_back(point.name);
      values.push_back(point.value);
    }
    if (!values.empty()) done.tensors = {at::tensor(values, at::kDouble)};
    if (news.learning_rate) done.head["learning_rate"] = *news.learning_rate;
    return done;
  }

  // The reply's bytes are one message, whose tensors are the strategy's own bytes and then the node's state.
  Message save() {
    Message saved{{{"next_id", channel_->next_id}}, {tensor_of_bytes(strategy_->save_state(node_))}};
    const KeptState state = keep_state(node_, [](Ticket& ticket) { return SocketChannel::id_of(ticket); });
    saved.head.update({{"counters", state.counters}, {"state", Json::array()}, {"pending", Json::array()}});
    for (const auto& [name, tensor] : state.tensors) {
      saved.head["state"].push_back({{"name", name}, {"shape", tensor.values.sizes().vec()}});
      saved.tensors.push_back(tensor.values);
    }
    for (const auto& [name, work] : state.pending) {
      saved.head["pending"].push_back({{"name", name},
                                       {"id", work.call},
                                       {"operation", node_.pending(name).state()->operation},
                                       {"shape", work.result_shape}});
    }
    if (std::ssize(saved.head["pending"]) < channel_->calls_in_flight) {
      throw std::runtime_error(
          "a call is in flight in a Work that a checkpoint cannot see; keep it in node.pending(NAME)");
    }
    std::string bytes;
    write_message(saved, [&](const char* more, size_t size) { bytes.append(more, size); });
    size_t overhead = bytes.size() - sizeof(int64_t) * state.counters.size();
    for (const at::Tensor& tensor : saved.tensors) overhead -= tensor.nbytes();
    return {{{"overhead", std::max<int64_t>(0, static_cast<int64_t>(overhead))}}, {tensor_of_bytes(bytes)}};
  }

  void load(std::string_view bytes) {
    const Message saved = read_message([&](char* next, size_t size) {
      if (bytes.copy(next, size) != size)
        throw std::runtime_error("the checkpoint is not of a hosted C++ strategy");
      bytes.remove_prefix(size);
    });
    KeptState state{.tensors = {}, .counters = saved.head["counters"], .pending = {}};
    size_t next = 1;
    for (const Json& entry : saved.head["state"]) {
      const std::string name = entry["name"];
      const at::Tensor values = saved.tensors[next++].view(entry["shape"].get<std::vector<int64_t>>());
      node_.state(name, values).resize_as_(values);
      state.tensors[name] = {values};
    }
    std::map<int64_t, Operation> operations;
    for (const Json& call : saved.head["pending"]) {
      state.pending[call["name"]] = {call["id"], call["shape"]};
      operations[call["id"]] = call["operation"];
    }
    restore_state(node_, state, at::kCPU, [&](int64_t id) {
      return std::pair(std::make_shared<SocketChannel::Call>(*channel_, id, true), operations.at(id));
    });
    channel_->dropped.clear();  // the harness has restored its side
    channel_->next_id = saved.head["next_id"];
    strategy_->load_state(node_, Message{{}, {saved.tensors[0]}}.bytes());
    node_.adopt_rebound();
  }

 private:
  void touch_rows(const std::vector<at::Tensor>& rows_by_table) {
    replica_.forget_touched_rows();
    auto rows = rows_by_table.begin();
    for (const int table : layout_->slots(TensorKind::row_sparse)) {
      // Adding -0 changes no bit.
      replica_.add_row_gradients(table, *rows,
                                 at::full({rows->numel(), replica_.gradient(table).size(1)}, -0.0F));
      ++rows;
    }
  }

  std::shared_ptr<SocketChannel> channel_;
  std::shared_ptr<const Layout> layout_;
  Region region_;
  Replica replica_;
  LocalNode node_;
  std::shared_ptr<Strategy> strategy_;
};

// {options}: the six fields of each, end to end; {searches}: the three.
Message describe_options(const Message& request) {
  const Provenance provenance = strategy_asked_for(request).provenance;
  std::vector<std::string> options;
  std::vector<std::string> searches;
  for (const OptionInfo& option : provenance.options)
    options.insert(options.end(),
                   {option.key, option.type, option.allowed, option.fallback, option.value, option.help});
  for (const SearchInfo& search : provenance.searches)
    searches.insert(searches.end(), {search.key, search.values, search.is_set ? "set" : ""});
  return {{{"options", options}, {"searches", searches}}};
}

Message answer(const Message& request, const std::shared_ptr<SocketChannel>& channel,
               std::optional<NativeNode>& node) {
  const std::string kind = request.text("kind");
  if (kind == "describe") return describe_options(request);
  if (kind == "load") return node.emplace(request, channel).abilities();
  if (kind == "save_state") return node->save();
  if (kind != "load_state") return node->train(kind, request);
  node->load(request.bytes());
  return {Json::object()};
}

Message failure(const char* reason, bool is_usage_error = false) {
  return {{{"kind", "failed"}, {"reason", reason}, {"is_usage_error", is_usage_error ? 1 : 0}}};
}

}  // namespace

int serve_native_strategy() {
  setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
  keep_freed_memory();
  skip_library_teardown();
  at::set_num_threads(1);
  at::GradMode::set_enabled(false);
  const auto channel = std::make_shared<SocketChannel>();
  std::optional<NativeNode> node;
  move_all(::write, "!", 1);
  while (true) {
    Message reply;
    try {
      reply = answer(hear_harness(), channel, node);
      reply.head["kind"] = "done";
    } catch (const UsageError& error) {
      reply = failure(error.what(), /*is_usage_error=*/true);
    } catch (const c10::Error& error) {
      reply = failure(error.what_without_backtrace());
    } catch (const std::bad_alloc&) {
      reply = failure("it ran out of memory");
    } catch (const std::exception& error) {
      reply = failure(error.what());
    } catch (...) {
      reply = failure("an exception that is not a std::exception");
    }
    channel->tell(std::move(reply));
  }
}

}  // namespace locogym
