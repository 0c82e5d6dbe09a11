# make          build build/bin/locogym, creating the environment in .deps/ first if need be
# make demo     compare the main strategies and write the report
# make test     build and run the tests
# make nightly  check bytes, loss and speed against the stored baseline
# make lint     clang-format, clang-tidy, ruff and mypy
# make format   rewrite the sources as the formatters want them

DEPS ?= $(CURDIR)/.deps
BUILD ?= build
JOBS ?= $(shell nproc)

export PATH := $(DEPS)/bin:$(PATH)
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := 1

# It holds a copy of the file that the environment was made from, so a checkout alone remakes nothing.
ENVIRONMENT := $(DEPS)/environment.yml

.PHONY: all demo test nightly lint format clean environment configure

all: configure
	cmake --build "$(BUILD)" --parallel $(JOBS)

environment:
	@cmp -s environment.yml "$(ENVIRONMENT)" || { \
	  PATH="$${PATH#*:}" scripts/create-environment.sh environment.yml "$(DEPS)" && \
	  rm -f "$(BUILD)/CMakeCache.txt" "$(BUILD)/build.ninja" && cp environment.yml "$(ENVIRONMENT)"; }

configure: environment
	@test -f "$(BUILD)/build.ninja" || cmake -S . -B "$(BUILD)" -G Ninja --log-level=ERROR \
	  -DCMAKE_PREFIX_PATH="$(DEPS)" -DCMAKE_CXX_COMPILER="$(DEPS)/bin/g++" \
	  -DCMAKE_CXX_COMPILER_LAUNCHER="$(DEPS)/bin/ccache" -DPython3_EXECUTABLE="$(DEPS)/bin/python" \
	  -DLOCOGYM_WERROR=ON

demo: all
	"$(BUILD)/bin/locogym" compare allreduce local fedavg:H=10 diloco:H=10 sparta demo powersgd --nodes 4

test: configure
	cmake --build "$(BUILD)" --parallel $(JOBS) --target all tests
	ctest --test-dir "$(BUILD)" --parallel $(JOBS) --output-on-failure --no-tests=error

nightly: all
	"$(BUILD)/bin/locogym" regress

lint: configure
	BUILD="$(BUILD)" JOBS=$(JOBS) scripts/lint.sh

format: environment
	scripts/lint.sh --fix

clean:
	rm -rf "$(BUILD)"
