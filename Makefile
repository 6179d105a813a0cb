PYTHON ?= python3
BIN := .venv/bin
PACKAGE_FILES := setup.py package.xml $(wildcard robokit_msgs/*.* robokit_msgs/*/* launch/*.py config/* scripts/*)

.PHONY: demo test test-install lint bench test-gpu docs

demo: .venv/installed
	$(BIN)/robokit-ros demo

test: lint
	$(BIN)/pytest

# Tests the committed HEAD. The route `jazzy` needs python3.10, or OLDEST_PYTHON.
ROUTES ?= git wheel colcon jazzy no_ros
test-install:
	PYTHON=$(PYTHON) test/install.sh $(ROUTES)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# SUITES picks some, as in `make bench SUITES="ik graphs"`.
bench: .venv/peers
	$(BIN)/python -m benchmarks $(SUITES)

# Uses the machine's own Python and PyTorch, and needs no ROS, network or peers.
test-gpu:
	ROBOKIT_ROS_DISTRO=none $(PYTHON) setup.py -q egg_info
	$(PYTHON) -m pytest test/gpu
	$(PYTHON) -m benchmarks gpu

docs: .venv/dev
	$(BIN)/python -m robokit_ros.cli.reference > docs/parameters.md

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: $(PACKAGE_FILES) | $(BIN)/pip
	$(BIN)/pip install -e '.[ros]'
	touch $@

.venv/dev: requirements-dev.txt .venv/installed
	$(BIN)/pip install -r requirements-dev.txt
	touch $@

.venv/peers: benchmarks/requirements.txt .venv/dev
	$(BIN)/pip install -r benchmarks/requirements.txt
	touch $@
