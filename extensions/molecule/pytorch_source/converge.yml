---
- name: Build the smallest PyTorch, install it and run a convolution
  hosts: all
  gather_facts: false
  roles:
    - role: gpufleet.stack.pytorch_source
      pytorch_source_version: 2.6.0
      pytorch_source_python: "3.12"
      pytorch_source_options:
        src: "{{ lab_source }}"
        env:
          USE_SYSTEM_LIBS: 1
          ONNX_NAMESPACE: onnx
          CC: clang
          CXX: clang++
          # PyTorch's targets append -O2 to every variable of flags, and the last -O wins. A file that conflicts with
          # the precompiled header is compiled again without it.
          CMAKE_CXX_COMPILE_OBJECT: >-
            <CMAKE_CXX_COMPILER> <DEFINES> <INCLUDES> <FLAGS> -O0 -w -o <OBJECT> -c <SOURCE> 2>/dev/null
            || CCC_OVERRIDE_OPTIONS=X-Xclang <CMAKE_CXX_COMPILER> <DEFINES> <INCLUDES> <FLAGS> -O0 -w -o <OBJECT> -c <SOURCE>
          USE_PRECOMPILED_HEADERS: 1
          CCACHE_SLOPPINESS: pch_defines,time_macros,include_file_mtime,include_file_ctime
          CCACHE_DEPEND: 1
          BUILD_FUNCTORCH: 0
          USE_DISTRIBUTED: 0
          USE_FBGEMM: 0
          USE_FLASH_ATTENTION: 0
          USE_ITT: 0
          USE_KINETO: 0
          USE_MEM_EFF_ATTENTION: 0
          USE_MKLDNN: 0
          USE_NNPACK: 0
          USE_NUMA: 0
          USE_OPENMP: 0
          USE_PYTORCH_QNNPACK: 0
          USE_ROCM: 0
          USE_VALGRIND: 0
          USE_XNNPACK: 0
          USE_XPU: 0
