name: Wheel

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95.0 --profile minimal
      - run: pip install 'maturin[zig]==1.16.0'
      # Zig links against glibc 2.28, which PyTorch's wheels need too.
      - run: maturin build --release --zig --compatibility manylinux_2_28 --out dist
      - run: .ci/wheel dist/*.whl
      - uses: actions/upload-artifact@v6
        with:
          name: wheel
          path: dist/*.whl
