#pragma once

#include "locogym/codecs.hpp"
#include "strategies/shared/outer_loop.hpp"

namespace locogym::strategies {

struct DilocoDefaults {
  int period = 100;
  std::string_view outer_optimizer = "sgd:lr=0.7,momentum=0.9,nesterov=true";
  double error_decay = 1;
};

// The module of diloco.cpp, which muloco and sparta-diloco use too.
class Diloco : public CommunicationModule {
 public:
  explicit Diloco(Options& options, const DilocoDefaults& defaults = {});

  void init_node(Node& node) override;
  void communicate(Node& node) override;

 private:
  int period_;
  OuterLoop outer_;
  std::string codec_name_;
  double error_decay_ = 1;
  std::optional<TwoBit> codec_;
  ErrorFeedback feedback_;
};

}  // namespace locogym::strategies
