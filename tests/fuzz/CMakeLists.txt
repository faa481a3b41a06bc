add_executable(fuzz_invoke invoke.c)
target_compile_definitions(fuzz_invoke PRIVATE _GNU_SOURCE)
target_link_libraries(fuzz_invoke PRIVATE twinops_static)
target_link_options(fuzz_invoke PRIVATE -fsanitize=fuzzer)
