# make run          draws mandelbrot.png
# make test         runs the tests; ARGS goes to pytest
# make conformance  runs numba-cuda's and Warp's own tests; ARGS names a suite, groups or files
# make bench        times heddle beside its peers; ARGS names the sections
# make lint         checks the format, lint and types
#
# Each sets up $(VENV) first. With `VENV=` nothing is installed or downloaded: CMake builds in place, for
# $(PYTHON) and the packages that it already has.
PYTHON ?= python3
VENV ?= .venv
WORKERS ?= auto

.PHONY: run test conformance bench lint in-place
.DELETE_ON_ERROR:

ifeq ($(VENV),)
PY := $(PYTHON)
with = in-place
export PYTHONPATH := $(CURDIR)/python$(if $(PYTHONPATH),:$(PYTHONPATH))
else
PY := $(VENV)/bin/python
with = $(VENV)/heddle-$(1).stamp
endif

run: $(call with,run)
	$(PY) examples/mandelbrot.py

test: $(call with,test)
	$(PY) -m pytest -q --numprocesses=$(WORKERS) --maxprocesses=8 $(ARGS)

conformance: $(call with,conformance)
	$(PY) -m conformance $(ARGS) --numprocesses=$(WORKERS) --maxprocesses=14

bench: $(call with,bench)
	$(PY) -m bench $(ARGS)

C_FILES = $(shell find include src tests bench examples -name '*.[ch]' -o -name '*.cu')

lint: $(call with,lint)
	$(PY) -m ruff format --check
	$(PY) -m ruff check
	$(PY) -m mypy
	clang-format --dry-run --Werror $(C_FILES)
	cmake -S . -B build/lint -DHEDDLE_TESTS=ON -DPython_EXECUTABLE=$(PY_PATH) --log-level=WARNING
	find src tests -name '*.c' -not -path 'src/prelude/*' | xargs -n 4 -P $$(nproc) clang-tidy -p build/lint --quiet

PY_PATH = $(shell $(PY) -c 'import sys; print(sys.executable)')

in-place:
	cmake -S . -B build/in-place -DPython_EXECUTABLE=$(PY_PATH) --log-level=WARNING
	cmake --build build/in-place --parallel $$(nproc)

# The extra that brings the NVRTC for this machine's driver; none without a driver, but for numba-cuda's
# tests, many of which compile for a GPU that need not be there.
NVRTC = $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: *\([0-9]*\).*/\1/p' \
	| awk '{ print ($$1 >= 13 ? "cu13" : "cu12") }')
comma := ,
extras = $(subst $() ,$(comma),$(strip $(filter-out run,$(1)) $(or $(NVRTC),$(if $(filter conformance,$(1)),cu13))))

$(VENV)/tools.stamp:
	$(PYTHON) -m venv $(VENV)
	$(PY) -m pip install --quiet --disable-pip-version-check scikit-build-core cmake ninja numpy
	touch $@

# Without isolation the build folder stays valid, so only what changed is compiled again.
$(VENV)/heddle-%.stamp: $(VENV)/tools.stamp pyproject.toml CMakeLists.txt $(shell find cmake src)
	SKBUILD_BUILD_DIR='$(abspath $(VENV))/build' $(PY) -m pip install --quiet --disable-pip-version-check \
		--no-build-isolation --editable '.$(if $(call extras,$*),[$(call extras,$*)])'
	touch $@
