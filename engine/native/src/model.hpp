// A model file, loaded by ONNX Runtime.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <memory>
#include <mutex>
#include <set>

#include "description.hpp"

namespace vqla {

// Any number of threads may share it.
class Model {
public:
    Model(std::string path, std::string provider, int threads);

    const std::string &path() const { return path_; }
    const Description &description() const { return description_; }
    size_t find_question(const std::string &text) const;

    // A copy of an answer's text that lasts as long as the model.
    const char *kept(const std::string &text) const;

    // The network for a session with this many questions.
    std::shared_ptr<Ort::Session> network(size_t questions) const;

    // Throws what a failure of ONNX Runtime to run this model means.
    [[noreturn]] void cannot_run(const std::string &reason) const;

private:
    bool on_gpu() const { return provider_ != "cpu"; }
    Ort::SessionOptions cpu_options() const;
    Ort::SessionOptions gpu_options() const;
    Ort::Session load_on_cpu() const;
    void read_description(const Ort::Session &network);

    std::string path_, provider_;
    int threads_;
    Ort::Env environment_{nullptr};
    std::shared_ptr<Ort::Session> cpu_network_;
    Description description_;
    std::string identity_;  // differs between files that answer differently
    mutable std::mutex keeping_;
    mutable std::set<std::string> kept_;
};

}  // namespace vqla
