# What a wheel is built with. The wheel carries the libraries, but not the C++ runtime, which it shares with torch.
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Old enough for the libstdc++ and glibc of Debian 12 and Ubuntu 22.04
  - gxx=12.4.0
  - sysroot_linux-64=2.34
  - openmpi=5.0.11 # to compile against; a run uses the machine's own
  - nlohmann_json=3.12.0
  - cli11=2.7.2
  - fmt=12.1.0
  - libboost-headers=1.91.0
  - zlib=1.3.2
  - simdutf=8.2.0
  - libutf8proc=2.11.3
  - libarchive=3.8.9
  - openssl=3.6.5
  - libseccomp=2.6.0
  # These builds do without ICU, which is 40 MB and needs a newer libstdc++.
  - libcurl=8.20.0
  - libsqlite=3.54.1=*_100
  - libxml2-16=2.15.4=hbdfff7e_1
