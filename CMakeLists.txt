cmake_minimum_required(VERSION 3.18...3.30)
project(tickscope LANGUAGES C)

option(TICKSCOPE_WERROR "Treat compiler warnings as errors" OFF)
option(TICKSCOPE_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(Threads REQUIRED)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)

function(add_extension name package)
  list(TRANSFORM ARGN PREPEND native/${package}/ OUTPUT_VARIABLE sources)
  python_add_library(${name} MODULE ${sources} WITH_SOABI)
  target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  target_compile_options(${name} PRIVATE -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
  if(CMAKE_SYSTEM_NAME STREQUAL Linux)
    target_compile_options(${name} PRIVATE -fno-plt)
  endif()
  if(TICKSCOPE_WERROR)
    target_compile_options(${name} PRIVATE -Werror)
  endif()
  if(TICKSCOPE_SANITIZE)
    target_compile_options(${name} PRIVATE -g -O1 -fsanitize=address,undefined -fno-sanitize-recover=all)
    target_link_options(${name} PRIVATE -fsanitize=address,undefined)
  endif()
  install(TARGETS ${name} DESTINATION tickscope/${package})
endfunction()

if(Python_VERSION VERSION_LESS 3.12)
  set(tracer profile_311.c generators_311.c)
else()
  set(tracer monitoring.c)
endif()

add_extension(_native recorder
  allocators.c arguments.c auto.c deep_calls.c direct_call.c failures.c fibers.c flows.c gil.c
  greenlets.c intercepts.c interface.c interface_setup.c
  lock_calls.c lock_records.c locks.c marked.c marks.c module.c places.c proxies.c
  runtime.c session.c sites.c stacks.c standard_locks.c stream.c suspension.c tasks.c tracking.c values.c zone.c
  images.c parameters.c ${tracer})
target_link_libraries(_native PRIVATE m)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  # `tickscope.h` finds the loaded module by this name, which puts none of its symbols in others' way.
  target_link_options(_native PRIVATE LINKER:-soname,libtickscope-recorder.so)
endif()
add_extension(_drain collector
  fibers.c flows.c gil_waits.c guests.c heaps.c inheritance.c module.c pairing.c records.c release.c streams.c)
add_extension(_kernels store call_paths.c codec.c module.c nesting.c outline.c planes.c tally.c)
# Packing a row's fields into vector registers costs more than storing them one by one.
target_compile_options(_kernels PRIVATE -fno-tree-slp-vectorize)

# Here each file is a module of its own.
foreach(package formats sampler)
  file(GLOB kernels CONFIGURE_DEPENDS native/${package}/*.c)
  foreach(path ${kernels})
    get_filename_component(name ${path} NAME_WE)
    add_extension(_${name} ${package} ${name}.c)
  endforeach()
endforeach()

install(FILES src/tickscope_follow.pth DESTINATION .)
