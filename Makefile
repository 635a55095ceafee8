# Every target does its own set-up. PYTHON picks the interpreter, 3.10 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint soak cfgs bench clean

demo: $(VENV)/.product
	$(BIN)/cldarknet detect samples/astronaut.jpg

# The window is tested on a virtual screen.
test: lint
	{ command -v Xvfb && command -v xdotool && command -v openbox \
		&& $(BIN)/python -c "import cv2"; } >/dev/null 2>&1 \
		|| tools/install_system_packages.sh screen
	$(BIN)/pytest

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests again on a second OpenCL compiler; the slow ones; and video beside the newest OpenCV.
soak: $(VENV)/.dev
	tools/install_system_packages.sh pocl screen oclgrind footage cascades
	CLDARKNET_DEVICE=pocl $(BIN)/pytest
	$(BIN)/pytest -m soak
	$(PYTHON) -m venv $(VENV)/newest
	$(VENV)/newest/bin/pip install --quiet --upgrade --editable . pytest av opencv-python
	$(VENV)/newest/bin/pytest tests/test_video.py tests/test_live.py tests/test_window.py

cfgs: $(VENV)/.product
	$(BIN)/python -m tools.write_cfgs

bench: $(VENV)/.dev
	$(BIN)/python -m tools.benchmark

clean:
	rm -rf $(VENV) build dist predictions

$(BIN)/pip:
	$(PYTHON) -m ensurepip --version >/dev/null 2>&1 || tools/install_system_packages.sh venv
	$(PYTHON) -m venv $(VENV)

# The cpu extra holds an OpenCL runtime for x86-64. Elsewhere the system's PoCL is installed.
$(VENV)/.product: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[cpu]"
	$(BIN)/cldarknet devices >/dev/null 2>&1 || tools/install_system_packages.sh pocl
	$(BIN)/cldarknet devices
	touch $@

$(VENV)/.dev: $(VENV)/.product
	$(BIN)/pip install --quiet --editable ".[cpu,dev]"
	touch $@
