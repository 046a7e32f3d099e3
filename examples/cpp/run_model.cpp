// Runs an exported file with custom nodes in ONNX Runtime, with no Python in the process.
//
//   run_model libsymport_runtime.so model.onnx [libyour_operators.so ...] < inputs
//
// Each input is float32, and is read as its sizes and then its elements, separated by white space.
// Each output is printed as one line of elements.
#include <dlfcn.h>
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <iostream>
#include <limits>
#include <span>
#include <string>
#include <vector>

namespace {

Ort::Value read_input(const Ort::TypeInfo& type) {
  std::vector<int64_t> sizes = type.GetTensorTypeAndShapeInfo().GetShape();
  for (int64_t& size : sizes) std::cin >> size;
  Ort::Value value = Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions(),
                                                     sizes.data(), sizes.size());
  const size_t count = value.GetTensorTypeAndShapeInfo().GetElementCount();
  for (float& element : std::span(value.GetTensorMutableData<float>(), count)) std::cin >> element;
  if (!std::cin) throw std::runtime_error("the inputs end early");
  return value;
}

template <typename Element>
void print_elements(const Ort::Value& value) {
  const size_t count = value.GetTensorTypeAndShapeInfo().GetElementCount();
  for (const Element x : std::span(value.GetTensorData<Element>(), count)) std::cout << x << ' ';
  std::cout << '\n';
}

void print_output(const Ort::Value& value) {
  switch (value.GetTensorTypeAndShapeInfo().GetElementType()) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT:
      return print_elements<float>(value);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64:
      return print_elements<int64_t>(value);
    default:
      throw std::runtime_error("this example prints only float32 and int64");
  }
}

std::vector<const char*> pointers_to(const std::vector<std::string>& names) {
  std::vector<const char*> pointers(names.size());
  std::ranges::transform(names, pointers.begin(), &std::string::c_str);
  return pointers;
}

void run(const char* runtime_library, const char* model, std::span<char*> operator_libraries) {
  // Loading a library runs its TORCH_LIBRARY blocks. Linking to it does as well.
  for (const char* library : operator_libraries) {
    if (!dlopen(library, RTLD_NOW)) throw std::runtime_error(dlerror());
  }
  const Ort::Env environment(ORT_LOGGING_LEVEL_FATAL);
  Ort::SessionOptions options;
  options.RegisterCustomOpsLibrary(runtime_library);
  Ort::Session session(environment, model, options);

  const std::vector<std::string> input_names = session.GetInputNames();
  const std::vector<std::string> output_names = session.GetOutputNames();
  std::vector<Ort::Value> inputs;
  for (size_t i = 0; i < input_names.size(); ++i) {
    inputs.push_back(read_input(session.GetInputTypeInfo(i)));
  }
  const std::vector<Ort::Value> outputs =
      session.Run(Ort::RunOptions(), pointers_to(input_names).data(), inputs.data(), inputs.size(),
                  pointers_to(output_names).data(), output_names.size());
  std::cout.precision(std::numeric_limits<float>::max_digits10);
  std::ranges::for_each(outputs, print_output);
}

}  // namespace

int main(int count, char** arguments) {
  if (count < 3) {
    std::cerr << "usage: run_model RUNTIME_LIBRARY MODEL [OPERATOR_LIBRARY...] < INPUTS\n";
    return 2;
  }
  try {
    run(arguments[1], arguments[2], std::span(arguments, count).subspan(3));
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
