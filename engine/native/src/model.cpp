#include "model.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "failure.hpp"

namespace vqla {
namespace {

constexpr int FORMAT_VERSION = 2;
constexpr char TELEMETRY_SWITCH[] = "ORT_DISABLE_TELEMETRY";

// ONNX Runtime reports to its maker as its environment is made, before its own call for this can be used. setenv is
// not safe beside other threads, so this runs as the library loads, and later finds nothing left to do.
__attribute__((constructor)) void turn_telemetry_off() {
    const char *value = std::getenv(TELEMETRY_SWITCH);
    if (!value || std::string_view(value) != "1") setenv(TELEMETRY_SWITCH, "1", true);
}

Ort::Env make_environment() {
    turn_telemetry_off();
    Ort::Env environment(ORT_LOGGING_LEVEL_FATAL, "vqla");  // failures are returned; it would also print them
    environment.DisableTelemetryEvents();
    return environment;
}

Failure not_a_model(const std::string &path, const std::string &detail) {
    return {VQLA_ERROR_MODEL,
            path + ": not a vqla model, or cut off (" + detail + "); give an ONNX file that vqla-export wrote"};
}

std::string metadata(const Ort::Session &network, const char *key) {
    Ort::AllocatorWithDefaultOptions allocator;
    const auto value = network.GetModelMetadata().LookupCustomMetadataMapAllocated(key, allocator);
    return value ? value.get() : "";
}

std::string identity(const Ort::Session &network) {
    return metadata(network, "vqla.weights_sha256") + metadata(network, "vqla.description");
}

bool takes_input(const Ort::Session &network, const InputSpec &spec) {
    const auto names = network.GetInputNames();
    const size_t input = std::find(names.begin(), names.end(), "picture") - names.begin();
    if (input == names.size()) return false;
    const Ort::TypeInfo type = network.GetInputTypeInfo(input);
    return type.GetONNXType() == ONNX_TYPE_TENSOR &&
           type.GetTensorTypeAndShapeInfo().GetShape() == std::vector<int64_t>{spec.height, spec.width, 3};
}

}  // namespace

Model::Model(std::string path, std::string provider, int threads)
    : path_(std::move(path)), provider_(std::move(provider)), threads_(threads) {
    if (provider_ != "cpu" && provider_ != "cuda" && provider_ != "tensorrt")
        throw Failure(VQLA_ERROR_PROVIDER, "unknown provider \"" + provider_ + "\"; use cpu, cuda or tensorrt");
    if (threads < 0 || threads > VQLA_MAX_THREADS)
        throw Failure(VQLA_ERROR_ARGUMENT, "threads is " + std::to_string(threads) + "; give from 1 to " +
                                               std::to_string(VQLA_MAX_THREADS) + ", or 0 for one on each core");
    if (std::error_code ignored; !std::filesystem::is_regular_file(path_, ignored) || !std::ifstream(path_))
        throw Failure(VQLA_ERROR_MODEL, path_ + ": not a file that can be read; give the path of an ONNX model file");
    path_ = std::filesystem::absolute(path_);  // a GPU session reads it again

    environment_ = make_environment();
    Ort::Session network = load_on_cpu();
    read_description(network);
    if (!on_gpu()) {
        cpu_network_ = std::make_shared<Ort::Session>(std::move(network));
    } else if (metadata(network, "vqla.precision") == "int8") {
        throw Failure(VQLA_ERROR_PROVIDER, path_ + ": an INT8 file is for CPUs; give " + provider_ + " the FP16 file");
    } else {
        gpu_options();  // fails now if the provider or its libraries are missing
    }
}

Ort::Session Model::load_on_cpu() const try {
    Ort::SessionOptions options = cpu_options();
    if (on_gpu()) options.SetGraphOptimizationLevel(ORT_DISABLE_ALL);  // only its description is wanted
    return Ort::Session(environment_, path_.c_str(), options);
} catch (const Ort::Exception &error) {
    throw not_a_model(path_, error.what());
}

void Model::read_description(const Ort::Session &network) {
    for (const char *key : {"vqla.format_version", "vqla.description", "vqla.precision", "vqla.weights_sha256"})
        if (metadata(network, key).empty()) throw not_a_model(path_, std::string("it has no ") + key);
    const std::string version = metadata(network, "vqla.format_version");
    if (const long found = std::strtol(version.c_str(), nullptr, 10); found < 1 || found > FORMAT_VERSION)
        throw Failure(VQLA_ERROR_MODEL, path_ + ": has format version " + version + ", and this vqla reads up to " +
                                            std::to_string(FORMAT_VERSION) + "; upgrade vqla");
    const auto description = Description::from_json(metadata(network, "vqla.description"));
    if (!description) throw not_a_model(path_, "its description cannot be read");
    if (!takes_input(network, description->input)) throw not_a_model(path_, "its input is not as described");
    description_ = *description;
    identity_ = identity(network);
}

Ort::SessionOptions Model::cpu_options() const {
    Ort::SessionOptions options;
    options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
    options.SetIntraOpNumThreads(on_gpu() ? 1 : threads_);
    options.AddConfigEntry("session.load_model_format", "ONNX");
    // Between frames its threads would otherwise spin on the cores that the console needs.
    options.AddConfigEntry("session.force_spinning_stop", "1");
    return options;
}

Ort::SessionOptions Model::gpu_options() const try {
    Ort::SessionOptions options = cpu_options();
    options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
    if (provider_ == "tensorrt") {
        options.AppendExecutionProvider_TensorRT_V2(*Ort::TensorRTProviderOptions());
    } else {
        Ort::CUDAProviderOptions cuda;
        cuda.Update({{"use_tf32", "0"}});
        options.AppendExecutionProvider_CUDA_V2(*cuda);
    }
    return options;
} catch (const Ort::Exception &error) {
    cannot_run(error.what());
}

std::shared_ptr<Ort::Session> Model::network(size_t questions) const {
    if (!on_gpu()) return cpu_network_;
    Ort::SessionOptions options = gpu_options();
    options.AddFreeDimensionOverrideByName("Q", questions);  // so that no shapes are worked out on the CPU
    auto network = std::make_shared<Ort::Session>(environment_, path_.c_str(), options);
    if (identity(*network) != identity_)
        throw Failure(VQLA_ERROR_MODEL, path_ + ": has changed since it was opened; open it again");
    return network;
}

void Model::cannot_run(const std::string &reason) const {
    if (!on_gpu()) throw not_a_model(path_, reason);
    throw Failure(VQLA_ERROR_PROVIDER, path_ + ": cannot be run with " + provider_ + " (" + reason + "); check the " +
                                           "GPU, and that this ONNX Runtime has that provider, or use cpu");
}

const char *Model::kept(const std::string &text) const {
    const std::lock_guard lock(keeping_);
    return kept_.insert(text).first->c_str();
}

size_t Model::find_question(const std::string &text) const {
    for (size_t number = 0; number < description_.questions.size(); number++)
        if (description_.questions[number].text == text) return number;
    throw Failure(VQLA_ERROR_QUESTION, "the model was not trained on \"" + text + "\"; give the exact text of a " +
                                           "question that vqla_model_question lists, such as \"" +
                                           description_.questions.front().text + "\"");
}

}  // namespace vqla
