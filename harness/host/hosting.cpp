#include "harness/host/hosting.hpp"

#include <fmt/format.h>

#include "harness/base/installation.hpp"
#include "harness/base/json_input.hpp"
#include "harness/host/keywords.hpp"
#include "harness/host/python.hpp"
#include "harness/plugins/toolchain.hpp"

namespace locogym {
namespace {

constexpr const char* kLibraryInSandbox = "/locogym/plugin.so";

Sandbox compiler_sandbox() {
  Sandbox sandbox(Sandbox::Tenant::compiler, SandboxLimits::for_model(0, 1));
  const std::filesystem::path prefix = find_compiler().parent_path().parent_path();
  sandbox.show_parts(prefix, {"bin", "lib", "lib64", "libexec", "include"});
  // A conda compiler keeps its system headers and linker in a folder named for the target.
  for (const std::filesystem::path& entry : std::filesystem::directory_iterator(prefix)) {
    if (entry.filename().string().find("-conda-linux-") != std::string::npos) sandbox.show(entry);
  }
  sandbox.show("/usr/include");
  for (const std::string& folder : torch_includes()) sandbox.show(folder);
  sandbox.show_at(Installation::headers() / "locogym", "/locogym/include/locogym");
  return sandbox;
}

Finished compile_in_sandbox(const std::filesystem::path& name, const std::string& text,
                            const TemporaryFolder& work, const std::filesystem::path& output) {
  Sandbox sandbox = compiler_sandbox();
  sandbox.show_at(work.write("source", text), "/source" / name.filename());
  sandbox.add({"--bind", output, kLibraryInSandbox, "--chdir", "/source"});
  return run_to_end(compiler_command({"-I", "/locogym/include", "-x", "c++", "." / name.filename(), "-o",
                                      kLibraryInSandbox}),
                    sandbox.confinement());
}

// `library` is empty for a built-in strategy.
GuestStarter native_starter(const std::filesystem::path& library) {
  return [library](const std::map<int, int>& descriptors, const std::optional<SandboxLimits>& limits) {
    const Command command{.arguments = {Installation::plugin_host()},
                          .environment = single_threaded_environment(),
                          .descriptors = descriptors};
    if (!limits) return std::make_unique<ChildProcess>(command);
    Sandbox sandbox(Sandbox::Tenant::strategy, *limits);
    sandbox.show_own_libraries();
    sandbox.show(Installation::builtin_plugins());
    if (!library.empty()) sandbox.show_at(library, kLibraryInSandbox);
    return std::make_unique<ChildProcess>(command, sandbox.confinement());
  };
}

Guest describing_guest(const Hosting& hosting) {
  std::optional<SandboxLimits> limits;
  if (hosting.sandbox) limits = SandboxLimits::for_model(0, 1);
  return {hosting.start, -1, limits, {.label = "loading"}};
}

template <class Work>
auto refusing_failure(const std::string& name, const Work& work) {
  try {
    return work();
  } catch (const UsageError&) {
    throw;
  } catch (const std::exception& error) {
    throw UsageError(fmt::format("cannot load '{}': {}", name, error.what()));
  }
}

// Options are declared by building the strategy, so a child builds one and says what it read.
Provenance described_in_child(const Hosting& hosting, const std::string& name, const Code& code) {
  constexpr size_t kFields = 6;
  constexpr size_t kMostOptions = 1000;
  constexpr size_t kLongestField = 2000;
  Message request = hosting.load;
  request.head["kind"] = "describe";
  return refusing_failure(name, [&]() -> Provenance {
    const Message described = describing_guest(hosting).call(request);
    const auto records = [&](const char* key, size_t size) {
      std::vector<std::string> texts = described.texts(key);
      if (texts.size() % size != 0 || texts.size() > size * kMostOptions ||
          std::ranges::any_of(texts, [](const std::string& text) { return text.size() > kLongestField; })) {
        throw MalformedMessage("its options are too many or too long");
      }
      return texts;
    };
    std::vector<SearchInfo> searches;
    const std::vector<std::string> ranges = records("searches", 3);
    for (auto field = ranges.begin(); field != ranges.end(); field += 3)
      searches.push_back({field[0], field[1], field[2] == "set"});
    const std::vector<std::string> fields = records("options", kFields);
    std::vector<OptionInfo> options;
    for (auto field = fields.begin(); field != fields.end(); field += kFields) {
      const OptionInfo& option =
          options.emplace_back(OptionInfo{field[0], field[1], field[2], field[3], field[4], field[5]});
      typed_value(option, option.fallback);
    }
    resolved_json(name, options);  // throws now, rather than when the run is recorded
    return {name, options, code, searches};
  });
}

void require_no_options(const Spec& spec) {
  if (!spec.settings.empty()) refuse_option_of_object(spec.name, "STRATEGY", spec.settings.begin()->first);
}

// Checks the settings against the keyword arguments of STRATEGY, and then by building it.
void read_python_options(const Spec& spec, HostedSource& source, const Asker& ask) {
  Message request = source.hosting.load;
  request.head["kind"] = "describe";
  const Json declared = ask(request).head.at("keywords");
  if (declared.is_null()) {
    require_no_options(spec);
    return;
  }
  Options options(fmt::format("strategy '{}'", spec.name), spec.settings);
  const Json keywords = read_keywords(declared, options);
  ask({{{"kind", "build"}, {"keywords", keywords}}});
  source.hosting.load.head["keywords"] = keywords;
  source.provenance.options = options.declared();
  source.provenance.searches = options.searches();
}

HostedSource host_python(const Spec& spec, bool sandbox, int nodes, Misfit* sharing) {
  PythonFile file(spec.name, "STRATEGY", sandbox);
  file.load.head["nodes"] = nodes;
  HostedSource source{{python_starter(), sandbox, std::move(file.load), file.code},
                      {spec.name, {}, file.code}};
  if (!file.may_take_options) {
    require_no_options(spec);
    return source;
  }
  return refusing_failure(spec.name, [&] {
    try {
      if (sharing != nullptr) {
        with_visitor(*sharing, [&](const Asker& ask) { read_python_options(spec, source, ask); });
        return source;
      }
    } catch (const std::runtime_error&) {
      if (!sharing->deed()) throw;
    }
    Guest guest = describing_guest(source.hosting);
    read_python_options(spec, source, [&](const Message& request) { return guest.call(request); });
    return source;
  });
}

}  // namespace

HostedSource host_strategy(const Spec& spec, bool sandbox, int nodes, Misfit* sharing) {
  if (sandbox) require_sandbox();
  const Form form = form_of(spec.name);
  if (form == Form::python) return host_python(spec, sandbox, nodes, sharing);

  const Spec named = form == Form::json ? stack_from_file(spec) : spec;
  Message load{{{"name", named.name}, {"settings", named.settings}}};
  if (!is_native(form)) return {{native_starter(""), sandbox, load}, find_strategy(spec).provenance};

  PluginFile file = plugin_file(spec.name, sandbox ? compile_in_sandbox : nullptr);
  if (const auto use = spec.settings.find("use"); use != spec.settings.end())
    file.code.component = use->second;
  load.head["library"] = sandbox ? kLibraryInSandbox : file.library.string();
  const Hosting hosting{native_starter(file.library), sandbox, load};
  return {hosting, described_in_child(hosting, spec.name, file.code)};
}

}  // namespace locogym
