# The Python environments that the tests run in. Sourced after packages.sh.
# shellcheck shell=bash disable=SC2154

# conda-forge has PyTorch for the CPU alone, where PyPI's brings gigabytes of CUDA. PyTorch and
# jaxlib must be built on the same Abseil, so their versions move together.
test_python_packages=(python=3.12 pytorch-cpu=2.10.0 jax=0.10.2 'jaxlib=0.10.2=cpu*'
  transformers=5.17.0 jsonschema=4.26.0 matplotlib-base=3.11.2 numpy=2.5.4 pytest=9.1.1
  python-fastjsonschema=2.22.2 tomli pandas=3.0.6 pip scikit-build-core=1.1.1)
# `drift portable` must give the same digests in this one.
other_torch_packages=(python=3.13 pytorch-cpu=2.14.1 transformers=5.9.0)

# Installs both, and adds them to route_options.
use_test_python() {
  conda_install "$deps/test-python" "${test_python_packages[@]}"
  conda_install "$deps/other-torch" "${other_torch_packages[@]}"
  route_options+=(-DDRIFT_TEST_PYTHON="$deps/test-python/bin/python3"
    -DDRIFT_OTHER_TORCH="$deps/other-torch/bin/python3")
}
