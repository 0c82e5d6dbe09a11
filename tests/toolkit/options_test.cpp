#include "locogym/optimizer.hpp"
#include "tests/support/tensors.hpp"

namespace locogym::test {
namespace {

Options options_from(const std::string& settings) {
  return Options("probe", Spec::parse("x:" + settings).settings);
}

TEST(Spec, SplitsNameAndSettings) {
  const Spec spec = Spec::parse("./a b.cpp:H=4@0/12@20, optimizer.betas=[0.9,0.95],path=c:d=e");
  EXPECT_EQ(spec.name, "./a b.cpp");
  EXPECT_EQ(spec.settings,
            (Settings{{"H", "4@0/12@20"}, {"optimizer.betas", "[0.9,0.95]"}, {"path", "c:d=e"}}));
  EXPECT_EQ(Spec::parse(spec.text()).settings, spec.settings);
}

TEST(Spec, RefusesWhatIsNotKeyEqualsValue) {
  EXPECT_THAT(error_of([] { Spec::parse("a:lr=0,5"); }), mentions("'5'", "decimals with a point"));
  EXPECT_THAT(error_of([] { Spec::parse("a:H=1,H=2"); }), mentions("'H' twice"));
  EXPECT_THAT(error_of([] { Spec::parse(":H=1"); }), mentions("no name"));
}

TEST(Options, ReadValuesAndRecordDefaults) {
  Options options = options_from("H=1e3,on=TRUE,clip=null,pair=(1, 2)");
  EXPECT_EQ(options.positive("H", 10, "period"), 1000);
  EXPECT_TRUE(options.flag("on", false, ""));
  EXPECT_EQ(options.optional_number("clip", 1, {}, ""), std::nullopt);
  EXPECT_EQ(options.numbers("pair", {0, 0}, {}, ""), (std::vector<double>{1, 2}));
  EXPECT_EQ(options.number("p", 0.5, Range::share(), ""), 0.5);
  options.finish();
  EXPECT_EQ(options.declared().front().fallback, "10");
  EXPECT_EQ(options.declared().front().value, "1000");
  EXPECT_THAT(error_of([&] { options.flag("late", false, ""); }), mentions("in the constructor"));
}

TEST(Options, RefuseBadValuesByName) {
  for (const std::string value : {"0", "1.5", "nan", "inf", "ten", "", "1e99", "3x"}) {
    EXPECT_THAT(error_of([&] { options_from("H=" + value).positive("H", 1, ""); }),
                mentions("probe: H=" + value + " "));
  }
  EXPECT_THAT(error_of([] { options_from("d=1").number("d", 0, Range::decay(), ""); }),
              mentions("in [0, 1)"));
  EXPECT_THAT(error_of([] { options_from("s=radnom").choice("s", "eye", {"eye", "random"}, ""); }),
              mentions("Did you mean 'random'"));
}

TEST(Options, RefuseWhatNobodyRead) {
  Options options = options_from("lr=0.1");
  const OptimSpec spec(options, "optimizer");
  EXPECT_THAT(error_of([&] { options.finish(); }), mentions("no option 'lr'", "Did you mean 'optimizer.lr'"));
}

TEST(OptimSpec, OneKeyKeepsTheStrategysDefaultsAndAnotherNameDropsThem) {
  const OptimSpec defaults("sgd:lr=0.7,momentum=0.9,nesterov=true");
  const auto read = [&](const std::string& settings) {
    Options options = options_from(settings);
    return OptimSpec(options, "outer", defaults);
  };
  EXPECT_EQ(read("outer.lr=1").momentum, 0.9);
  EXPECT_EQ(read("outer=sgd").lr, 0.7);
  EXPECT_FALSE(read("outer.momentum=0").nesterov);
  EXPECT_EQ(read("outer=rmsprop").lr, 0.01);
  EXPECT_EQ(read("outer.name=rmsprop").momentum, 0);
  EXPECT_THAT(error_of([&] { read("outer.momentum=0,outer.nesterov=true"); }), mentions("needs a momentum"));
}

}  // namespace
}  // namespace locogym::test
