# Each target does all of its own set-up, inside build/. It needs Python 3.11 or later and g++.
PYTHON ?= python3
ENV := $(CURDIR)/build/env
TREE := $(CURDIR)/build/cmake
# Holds protobuf and GoogleTest, if the system lacks them.
DEBIAN := $(CURDIR)/build/debian
SOURCES = $(shell git ls-files '*.cpp' '*.h')
# Some layers without PyTorch's headers, with which clang-tidy takes four times as long. As in the
# build, a folder is one unit.
TIDY_UNITS := $(foreach layer,ir passes symbolics,$(TREE)/CMakeFiles/*/Unity/unity_$(layer)_*.cxx)
TESTS := OFF

export PATH := $(ENV)/bin:$(DEBIAN)/usr/bin:$(PATH)
export CMAKE_PREFIX_PATH := $(DEBIAN)/usr$(CMAKE_PREFIX_PATH:%=:%)
# Ninja's default of two jobs more than there are cores only costs memory.
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell getconf _NPROCESSORS_ONLN)

.PHONY: environment install demo test packages wheel lint tidy format benchmark sweep sweep-models \
  sweep-runtimes sanitize clean
.NOTPARALLEL:

environment: $(ENV)/.complete

install: environment
	$(ENV)/bin/python -m pip install --verbose --no-build-isolation --no-deps --root-user-action=ignore \
	  -C build-dir=$(TREE) -C logging.level=WARNING \
	  -C cmake.define.SYMPORT_TESTS=$(TESTS) -C cmake.define.SYMPORT_WERROR=ON .

demo: install
	$(ENV)/bin/python examples/extension_cell.py
	$(ENV)/bin/python examples/packed_lstm.py
	$(ENV)/bin/python examples/two_outputs.py
	$(ENV)/bin/python examples/own_kernel/ship.py $$(find $(TREE)/python -maxdepth 1 -name run_model)

test: TESTS := ON
test: lint install tidy
	$(ENV)/bin/ctest --test-dir $(TREE) --output-on-failure --parallel $(CMAKE_BUILD_PARALLEL_LEVEL)
	SYMPORT_NATIVE_TESTS=$(TREE)/python OMP_NUM_THREADS=1 \
	  $(ENV)/bin/python -m pytest -q --numprocesses $(CMAKE_BUILD_PARALLEL_LEVEL) --maxprocesses 8

packages: install
	scripts/check_packages.sh

# PYTHONS names the interpreters. By default, they are the supported ones on the PATH.
wheel: environment
	$(ENV)/bin/python scripts/build_wheels.py $(PYTHONS)

lint: environment
	@$(ENV)/bin/clang-format --dry-run --Werror $(SOURCES)
	$(ENV)/bin/ruff format --check .
	$(ENV)/bin/ruff check .
	$(ENV)/bin/mypy

tidy: install
	@printf '%s\n' $(TIDY_UNITS) | xargs -P $(CMAKE_BUILD_PARALLEL_LEVEL) -I {} \
	  $(ENV)/bin/clang-tidy --quiet --config-file=.clang-tidy {} -- -std=c++20 -I. \
	  -idirafter $$($(ENV)/bin/python cmake/installed.py torch)/include

format: environment
	@$(ENV)/bin/clang-format -i $(SOURCES)
	$(ENV)/bin/ruff format .
	$(ENV)/bin/ruff check --fix .

benchmark: install
	$(ENV)/bin/python benchmarks/export_cost.py
	$(ENV)/bin/python benchmarks/scaling.py
	$(ENV)/bin/python benchmarks/mapped_weights.py
	$(ENV)/bin/python benchmarks/loop_writes.py
	$(ENV)/bin/python benchmarks/rolled_loops.py
	$(ENV)/bin/python examples/generate.py distilbert/distilgpt2
	$(ENV)/bin/python examples/generate.py google-t5/t5-small

# Too long for CI, which runs a quick batch of each.
sweep: install
	$(ENV)/bin/python tests/python/random_guards.py 0 4999
	$(ENV)/bin/python tests/python/random_loops.py 0 4999
	$(ENV)/bin/python tests/python/random_programs.py 0 5000

sweep-models: install
	$(ENV)/bin/python tests/python/hub/every_language_model.py

sweep-runtimes: install
	$(ENV)/bin/python tests/python/portable_models.py

# The C++ tests under AddressSanitizer and UndefinedBehaviorSanitizer, in a tree of their own.
sanitize: environment
	$(ENV)/bin/cmake -S . -B build/sanitize -G Ninja -DSYMPORT_TESTS=ON -DSYMPORT_PYTHON=OFF \
	  -DPython_EXECUTABLE=$(ENV)/bin/python \
	  -DCMAKE_CXX_FLAGS="-g1 -fsanitize=address,undefined -fno-sanitize-recover=all"
	$(ENV)/bin/cmake --build build/sanitize
	$(ENV)/bin/ctest --test-dir build/sanitize --output-on-failure --parallel $(CMAKE_BUILD_PARALLEL_LEVEL)

clean:
	rm -rf $(TREE) build/sanitize build/wheels

$(ENV)/.complete: requirements-dev.txt requirements-runtimes.txt
	rm -rf $(ENV) $(TREE) $(DEBIAN)
	$(PYTHON) -m venv $(ENV)
	$(ENV)/bin/python -m pip install --quiet --requirement requirements-dev.txt
	$(ENV)/bin/python -m pip install --quiet --no-deps --requirement requirements-runtimes.txt
	scripts/unpack_debian_packages.sh $(DEBIAN)
	touch $@
