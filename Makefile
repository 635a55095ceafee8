# Every target does its own set-up. PYTHON picks the interpreter, 3.10 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# On PyPI this brings gigabytes of CUDA. To spare them, give pip PyTorch's index of CPU builds.
TORCH ?= torch==2.13.0
FRAMEWORK_TESTS := $(addprefix tests/,test_torch.py test_keras.py test_custom.py system/test_extending_page.py \
	stored/test_models.py)
WINDOWS_TESTS := tests/system/test_windows.py
# It compares two rates, so nothing runs beside it.
SERVICE_SOAK := tests/serve/test_soak.py
# The emulator's compiler fails on processors that it does not know, unless it is told one.
EMULATOR := OCL_ICD_FILENAMES=$(abspath $(VENV))/emulator/lib/libintelocl_emu.so \
	CL_CONFIG_CPU_TARGET_ARCH=core-avx2 PYOPENCL_NO_CACHE=1

.PHONY: demo test test-sweeps test-extended test-vendors test-windows lint soak cfgs docs bench clean

demo: $(VENV)/.product
	$(BIN)/cldarknet detect samples/astronaut.jpg

# The window is tested on a virtual screen.
test: lint
	{ command -v Xvfb && command -v xdotool && command -v openbox \
		&& $(BIN)/python -c "import cv2"; } >/dev/null 2>&1 \
		|| tools/install_system_packages.sh screen
	$(BIN)/pytest -n 2

# The cases that `make test` leaves out of long lists, such as every tile with every shape.
test-sweeps: $(VENV)/.dev
	$(BIN)/pytest -n 2 -m sweep

# A small case of all that needs another driver, an emulator, a framework, a browser or
# Darknet. For x86-64.
test-extended: $(VENV)/.dev $(VENV)/.extended
	RUSTICL_ENABLE=llvmpipe $(BIN)/pytest -n 2 -m "extended and not soak" -k "not emulator" \
		$(addprefix --ignore=,$(FRAMEWORK_TESTS))
	$(EMULATOR) $(BIN)/pytest -m extended tests/export/test_fpga.py
	$(VENV)/frameworks/bin/pytest -m "extended and not soak" $(FRAMEWORK_TESTS)

# Whole networks through AMD's and Intel's compilers. For Debian on x86-64.
test-vendors: $(VENV)/.dev build/compilers/ocloc
	CLDARKNET_COMPILERS=build/compilers $(BIN)/pytest -m extended tests/system/test_vendor_compilers.py

build/compilers/ocloc: tools/install_vendor_compilers.sh
	tools/install_vendor_compilers.sh $(@D)

# The built wheel on Windows' own Python, which micromamba fetches. For x86-64.
test-windows: $(VENV)/.dev
	command -v wine >/dev/null || tools/install_system_packages.sh wine
	$(BIN)/mypy --platform win32 --cache-dir /dev/null cldarknet
	$(BIN)/pytest -m soak $(WINDOWS_TESTS)

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests again on a second OpenCL compiler; the slow ones; and video beside the newest OpenCV.
# uv finds the oldest and the newest Python on PATH, or downloads them.
soak: test-sweeps $(VENV)/.extended
	tools/install_system_packages.sh screen cascades
	CLDARKNET_DEVICE=pocl $(BIN)/pytest -n 2 -m "not extended and not soak"
	RUSTICL_ENABLE=llvmpipe $(BIN)/pytest -n 2 -m soak \
		$(addprefix --ignore=,$(FRAMEWORK_TESTS) $(WINDOWS_TESTS) $(SERVICE_SOAK))
	$(BIN)/pytest -s -m soak $(SERVICE_SOAK)
	$(VENV)/frameworks/bin/pytest -m soak $(FRAMEWORK_TESTS)
	$(PYTHON) -m venv $(VENV)/newest
	$(VENV)/newest/bin/pip install --quiet --upgrade --editable . pytest av opencv-python
	$(VENV)/newest/bin/pytest tests/media/test_video.py tests/media/test_live.py tests/media/test_window.py
	$(MAKE) test-vendors test-windows

cfgs: $(VENV)/.product
	$(BIN)/python -m tools.write_cfgs

docs: $(VENV)/.product
	$(BIN)/python -m tools.write_commands

# These peers need only NumPy. Their other dependencies would add PyTorch and usage reports.
bench: $(VENV)/.dev
	$(BIN)/pip install --quiet --no-deps openvino ncnn pnnx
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

# The emulator needs an older runtime than the cpu extra's, so it has an environment of its own.
$(VENV)/.extended: $(VENV)/.dev
	tools/install_system_packages.sh pocl rusticl oclgrind clang darknet chromium footage
	$(BIN)/pip install --quiet --editable ".[cpu,dev-extended]"
	$(PYTHON) -m venv $(VENV)/emulator
	$(VENV)/emulator/bin/pip install --quiet --no-deps "tbb==2022.*" tcmlib \
		$(addsuffix ==2025.0.5,intel-opencl-fpga-emu-rt intel-opencl-rt intel-cmplr-lib-rt)
	$(PYTHON) -m venv $(VENV)/frameworks
	$(VENV)/frameworks/bin/pip install --quiet "$(TORCH)"
	$(VENV)/frameworks/bin/pip install --quiet tensorflow-cpu keras pytest hatchling --editable ".[cpu]"
	$(VENV)/frameworks/bin/python -c "import torch, tensorflow"
	touch $@
