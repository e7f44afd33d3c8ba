# Stands in for the CMake package of a ROCm build of torch: headers only, nothing to link.

execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "from importlib.metadata import version; print(version('torch'))"
  OUTPUT_VARIABLE Torch_VERSION OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

file(READ /usr/include/hip/hip_version.h hip_version)
foreach(part MAJOR MINOR)
  string(REGEX MATCH "HIP_VERSION_${part} ([0-9]+)" _ "${hip_version}")
  set(ROCM_VERSION_DEV_${part} ${CMAKE_MATCH_1})
endforeach()
math(EXPR torch_hip_version "${ROCM_VERSION_DEV_MAJOR} * 100 + ${ROCM_VERSION_DEV_MINOR}")
set(PYTORCH_FOUND_HIP TRUE)

set(TORCH_INCLUDE_DIRS
  "${CMAKE_CURRENT_LIST_DIR}/include" /opt/vllm/include /opt/vllm/include/torch/csrc/api/include)

add_library(torch INTERFACE IMPORTED)
target_include_directories(torch INTERFACE ${TORCH_INCLUDE_DIRS})
target_compile_definitions(torch INTERFACE
  __HIP_PLATFORM_AMD__=1 USE_ROCM=1 TORCH_HIP_VERSION=${torch_hip_version})
if("$ENV{HOST_ONLY}")
  target_compile_options(torch INTERFACE $<$<COMPILE_LANGUAGE:HIP>:--cuda-host-only>)
endif()
