// Max pooling from C++, into a vector that the library asks for once it knows the size.
#include <twinops.h>

#include <iostream>
#include <new>
#include <numeric>
#include <vector>

// No exception may pass through the C library.
static void *resize_result(void *user, int64_t, const tw_spec *spec) try {
  auto &result = *static_cast<std::vector<float> *>(user);
  result.resize(static_cast<size_t>(spec->bytes) / sizeof(float));
  return result.data();
} catch (const std::bad_alloc &) {
  return nullptr;
}

int main() {
  std::vector<float> image(16), result;
  std::iota(image.begin(), image.end(), 0.0f);
  const int64_t shape[] = {1, 1, 4, 4};
  const tw_tensor input = tw_cpu_tensor(image.data(), TW_FLOAT32, 4, shape);

  tw_pooling_params params;
  tw_pooling_params_init(&params, sizeof params);
  params.kernel = params.stride = tw_single(2);
  tw_context context;
  tw_context_init(&context, sizeof context);
  context.user = &result;

  if (tw_apply(tw_op_find("pooling"), &params, &input, 1, resize_result, &context) != TW_OK) {
    std::cerr << tw_error_message() << '\n';
    return 1;
  }
  for (const float value : result) std::cout << value << ' ';
  std::cout << '\n';
}
