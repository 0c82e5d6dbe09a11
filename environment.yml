# Everything that building, running, testing and linting locogym needs. `make` creates it in .deps/.
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Toolchain
  - cxx-compiler=2.0.0
  - gxx=15.3.0
  # Libraries
  - libtorch=2.14.1=cpu_mkl*
  - openmpi=5.0.11
  - nlohmann_json=3.12.0
  - libsqlite=3.54.1
  - cli11=2.7.2
  - fmt=12.1.0
  - zlib=1.3.2
  - simdutf=8.2.0
  - libutf8proc=2.11.3
  - libarchive=3.8.9
  - openssl=3.6.5
  - libcurl=8.23.0
  - libseccomp=2.6.0
  - bubblewrap=0.11.1
  # Python
  - python=3.13.16
  - pytorch-cpu=2.14.1
  - numpy=2.5.4
  - matplotlib-base=3.11.2
  - einops=0.8.2
  - safetensors=0.7.0
  - transformers=5.9.0
  - tokenizers=0.22.2
  - huggingface_hub=1.32.0
  - pyarrow=25.0.0
  - pandas=3.0.6
  - cloudpickle=3.1.2
  - tqdm=4.70.1
  # Only for development: an installation bundles none of what follows.
  - cmake=4.4.4 # its manual is also the default corpus, so this pin fixes that data's hash
  - libboost-headers=1.91.0
  - ninja=1.13.2
  - ccache=4.14
  - gtest=1.18.0
  - pytest=9.1.1
  - benchmark=1.9.5
  - clang-tools=22.1.0
  - clangxx=22.1.0 # for its headers, which clang-tidy needs, and for the sanitizers and libFuzzer
  - compiler-rt=22.1.0
  - ruff=0.16.9
  - mypy=1.20.0
  - pandas-stubs=3.0.0.260204
  - types-tqdm=4.67.0.20250809
  - nbclient=0.11.0 # with ipykernel, it executes the example notebook
  - ipykernel=7.4.0
  - datasets=5.0.1 # it writes the folders that the tests read
  - pip=26.2.1
  - pip: # for the tests of --log; conda-forge's builds need another protobuf than LibTorch
      - tensorboard==2.22.0
      - wandb==0.32.0
