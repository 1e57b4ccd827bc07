"""An archive of Debian's PyTorch source.

Two changes that only suit a system-wide install are undone. To save time, CPU kernels are compiled once, the kernels
for tracing and functionalization are left out, and the precompiled headers are larger.
"""

from lab.debian import fetch_source_package

CREATE_ARCHIVE = r"""
dpkg-source --no-check -x *.dsc pytorch && cd pytorch && rm -rf .pc
sed -i '/^option(HAVE_SOVERSION/s/ON)/OFF)/' CMakeLists.txt
sed -i 's/^set(CMAKE_INSTALL_RPATH "")/set(CMAKE_INSTALL_RPATH "${_rpath_portable_origin}")/' cmake/Dependencies.cmake
sed -i 's/^  if(CXX_AVX.*_FOUND)/  if(FALSE)/; s/^  endif(CXX_AVX.*_FOUND)/  endif()/' cmake/Codegen.cmake
sed -i 's/"-O3 "/"-O0 "/' cmake/Codegen.cmake
filter='list(FILTER Caffe2_CPU_SRCS EXCLUDE REGEX "/(TraceType|RegisterFunctionalization)_")'
sed -i "/^add_library(torch_cpu /i $filter" caffe2/CMakeLists.txt
printf '#include <%s.h>\n' ATen/core/ATen_pch ATen/ATen torch/library torch/csrc/jit/api/module \
  torch/csrc/autograd/function > torch/csrc/cpu_pch.h
printf '#include <torch/csrc/%s.h>\n' cpu_pch utils/python_arg_parser jit/python/pybind_utils > torch/csrc/python_pch.h
sed -i 's,:ATen/core/ATen_pch.h>,:torch/csrc/cpu_pch.h>,' caffe2/CMakeLists.txt
sed -i 's,:ATen/ATen.h>,:torch/csrc/python_pch.h>,' torch/CMakeLists.txt
(cd torch/csrc/jit/serialization && flatc --cpp --gen-mutable --scoped-enums mobile_bytecode.fbs)
cd .. && tar cf pytorch-2.6.0.tar pytorch && rm -rf pytorch
"""


def prepare(fleet):
    fleet.set(lab_source=str(fetch_source_package("trixie", "pytorch", CREATE_ARCHIVE) / "pytorch-2.6.0.tar"))
